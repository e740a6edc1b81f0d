package java.ajaxtrace;

import java.lang.ref.WeakReference;
import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ForkJoinWorkerThread;
import java.util.concurrent.FutureTask;

/**
 * Tells whose code a task is, which decides whether its submitter is any evidence.
 *
 * <p>A library's task may serve a queue, or be submitted by the task before it. The scheduler of
 * virtual threads comes through here, so machinery is known by its name, with no lock or reflection.
 */
final class Authors {
    enum Author {
        /** The application's, or a library's that is known to do one job for whoever made it. */
        APPLICATION,
        LIBRARY,
        /** The JDK's or a server's, which runs no traced code except through hooks of its own. */
        MACHINERY,
        /** It runs the task that it holds, and nothing else. */
        WRAPPER
    }

    private static final String[] WRAPPERS = {
        "java.lang.Thread$FieldHolder", "java.lang.VirtualThread$VThreadContinuation",
        "java.util.concurrent.CompletableFuture$", "java.util.concurrent.Executors$",
        "java.util.concurrent.ForkJoinTask$", "java.util.concurrent.StructuredTaskScope",
        "java.util.concurrent.SubtaskImpl", "java.util.concurrent.ThreadPerTaskExecutor$", "java.util.function.",
        "brave.propagation.CurrentTraceContext$", "com.alibaba.ttl.Ttl",
        "com.google.common.util.concurrent.TrustedListenableFutureTask", "io.grpc.Context$",
        "io.micrometer.context.", "io.micrometer.core.instrument.internal.Timed",
        "io.opentelemetry.context.Context$", "kotlin.concurrent.", "org.springframework.core.task.",
        "org.springframework.scheduling.support.DelegatingErrorHandlingRunnable",
        "org.springframework.security.concurrent.", "org.springframework.util.concurrent.",
    };

    /** Besides Runnable and Callable, the types of the fields in which a wrapper holds its task. */
    private static final String[] WRAPPED = {
        "java.lang.Thread$FieldHolder", "java.util.function.", "jdk.internal.vm.Continuation",
        "com.google.common.util.concurrent.InterruptibleTask", "kotlin.jvm.functions.",
    };

    private static final int MAX_NESTING = 12;
    private static final Field[] NO_FIELDS = {};

    private static final class Kind {
        final Author author;

        /** Weak, since a field would keep its class loaded. */
        volatile WeakReference<Field[]> parts;

        Kind(Author author) {
            this.author = author;
        }
    }

    private final Identities<Kind> kinds = new Identities<>(null);

    private String[] machinery = {
        "java.lang.VirtualThread$", "java.util.concurrent.DelayScheduler",
        "java.util.concurrent.ThreadPoolExecutor$", "jdk.internal.", "sun.",
    };

    private String[] singleJobs = {
        "java.util.ArrayPrefixHelpers$", "java.util.ArraysParallelSortHelpers$",
        "java.util.concurrent.ConcurrentHashMap$", "java.util.stream.",
        "org.springframework.aop.interceptor.AsyncExecution",
        "org.springframework.context.event.SimpleApplicationEventMulticaster$",
        "org.springframework.web.context.request.async.WebAsyncManager$",
    };

    /** For an integration's constructor. The tasks of classes whose names start so are {@link Author#MACHINERY}. */
    void addMachinery(String... prefixes) {
        machinery = joined(machinery, prefixes);
    }

    /** The same, for tasks that each do one job for whoever made them. */
    void addSingleJobs(String... prefixes) {
        singleJobs = joined(singleJobs, prefixes);
    }

    private static String[] joined(String[] first, String[] second) {
        String[] all = Arrays.copyOf(first, first.length + second.length);
        System.arraycopy(second, 0, all, first.length, second.length);
        return all;
    }

    static native boolean isTraced(String className);

    static boolean startsWithAny(String name, String[] prefixes) {
        for (String prefix : prefixes) {
            if (name.startsWith(prefix)) {
                return true;
            }
        }
        return false;
    }

    /** By its class alone. */
    Author ofClass(Object task) {
        return kind(task.getClass()).author;
    }

    /** Looks into wrappers, so it is never {@link Author#WRAPPER}. */
    Author of(Object task) throws IllegalAccessException {
        return task == null ? Author.MACHINERY : of(task, 0);
    }

    /** The application's own wrapper of a library's task is no more evidence than that task. */
    private Author of(Object task, int nesting) throws IllegalAccessException {
        Kind kind = kind(task.getClass());
        if (kind.author == Author.LIBRARY || kind.author == Author.MACHINERY) {
            return kind.author;
        }
        Author author = kind.author == Author.WRAPPER ? Author.MACHINERY : Author.APPLICATION;
        for (Field field : parts(task.getClass(), kind)) {
            Object part = field.get(task);
            if (part == null || part == task) {
                continue;
            }
            Author inner = nesting == MAX_NESTING || isLaterStage(part) ? Author.LIBRARY : of(part, nesting + 1);
            if (inner == Author.LIBRARY) {
                return inner;
            } else if (inner == Author.APPLICATION) {
                author = inner;
            }
        }
        return author;
    }

    /** It is submitted by whoever completes the stage before. */
    private static boolean isLaterStage(Object task) {
        return task instanceof CompletableFuture.AsynchronousCompletionTask
                && !task.getClass().getName().startsWith("java.util.concurrent.CompletableFuture$Async");
    }

    private Kind kind(Class<?> type) {
        Kind kind = kinds.get(type);
        if (kind == null) {
            kind = new Kind(authorOf(type));
            kinds.put(type, kind);
        }
        return kind;
    }

    private Author authorOf(Class<?> type) {
        String name = type.getName();
        if (type == Thread.class || name.equals("java.lang.VirtualThread") || startsWithAny(name, WRAPPERS)) {
            return Author.WRAPPER;
        } else if (startsWithAny(name, machinery) || ForkJoinWorkerThread.class.isAssignableFrom(type)) {
            return Author.MACHINERY;
        } else if (FutureTask.class.isAssignableFrom(type)) {
            return Author.WRAPPER;
        } else if (startsWithAny(name, singleJobs)) {
            return Author.APPLICATION;
        }
        int lambda = name.indexOf("$$Lambda");
        boolean isTraced = !name.startsWith("java.") && isTraced(lambda < 0 ? name : name.substring(0, lambda));
        return isTraced ? Author.APPLICATION : Author.LIBRARY;
    }

    private static Field[] parts(Class<?> type, Kind kind) {
        WeakReference<Field[]> known = kind.parts;
        Field[] parts = known == null ? null : known.get();
        if (parts == null) {
            parts = findParts(type, kind.author == Author.WRAPPER);
            kind.parts = new WeakReference<>(parts);
        }
        return parts;
    }

    private static Field[] findParts(Class<?> type, boolean isWrapper) {
        List<Field> parts = new ArrayList<>();
        for (Class<?> owner = type; owner != null; owner = owner.getSuperclass()) {
            for (Field field : fieldsOf(owner)) {
                Class<?> held = field.getType();
                boolean mayWrap = isWrapper || owner == Thread.class;
                boolean isTask = held == Runnable.class || held == Callable.class
                        || mayWrap && startsWithAny(held.getName(), WRAPPED);
                if (isTask && !Modifier.isStatic(field.getModifiers())) {
                    Getter.makeAccessible(field);
                    parts.add(field);
                }
            }
        }
        return parts.toArray(NO_FIELDS);
    }

    private static Field[] fieldsOf(Class<?> type) {
        try {
            return type.getDeclaredFields();
        } catch (LinkageError typeIsMissing) {
            return NO_FIELDS;
        }
    }
}
