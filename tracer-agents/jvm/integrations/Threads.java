package java.ajaxtrace;

import java.ajaxtrace.Authors.Author;
import java.util.List;

/** Follows work onto new threads, and lets go of those that end. */
@Integration
final class Threads {
    private static final String SUBJECT = Tasks.SUBJECT;
    private static final String PER_TASK = "java/util/concurrent/ThreadPerTaskExecutor";

    /** Frames that may lie between a hook on {@code start} and the code that asked for it. */
    private static final String[] GO_BETWEENS = {
        "java.ajaxtrace.", "java.lang.", "java.util.stream.", "java.util.Array", "java.util.Spliterator",
        "kotlin.concurrent.",
    };

    /** A library's own thread outlives the request that first needed it, whatever it runs. */
    private static boolean isStartedForOneTask() {
        for (StackTraceElement frame : new Throwable().getStackTrace()) {
            String owner = frame.getClassName();
            if (!Authors.startsWithAny(owner, GO_BETWEENS)) {
                return owner.startsWith("org.springframework.core.task.") || Authors.isTraced(owner);
            }
        }
        return false;
    }

    /** A new thread finds its cause in {@code starting} when it first needs a track. */
    Threads(Integrations all) {
        final Tasks starting = all.starting;
        List<Hook> hooks = all.partOfJdk("java/lang/Thread", "work that is handed to new threads").newVariant();
        hooks.add(new Hook.Passive(SUBJECT, "java/lang/Thread", "start", "()") {
            @Override
            Scope enter(Track track, Object thread, Object first, Object second) throws Exception {
                if (Tasks.isInFlow(track)) {
                    Author author = starting.authors.of(thread);
                    boolean isLibrarys = author == Author.APPLICATION && !isStartedForOneTask();
                    starting.assign(thread, Tasks.causeFor(track, isLibrarys ? Author.LIBRARY : author));
                }
                return null;
            }
        }.also("java/lang/VirtualThread", "start", "()").since(21));
        hooks.add(new Hook.Passive(SUBJECT, PER_TASK, "start", "(Ljava/lang/Thread;") {
            @Override
            Scope enter(Track track, Object self, Object thread, Object second) throws Exception {
                starting.assign(thread, starting.causeOf(track, thread));
                return null;
            }
        }.since(21).also("jdk/internal/misc/ThreadFlock", "start", "(Ljava/lang/Thread;").since(21));
        // The JVM calls this too when a native thread detaches.
        hooks.add(new Hook.Passive("syscalls", "java/lang/Thread", "exit", "()") {
            @Override
            Scope enter(Track track, Object thread, Object first, Object second) {
                if (track != null && track.position != null) {
                    Position.unwatch(track.records);
                }
                return null;
            }
        });
    }
}
