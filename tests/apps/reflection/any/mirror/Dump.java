package mirror;

import java.io.ObjectStreamClass;
import java.lang.annotation.Annotation;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;

/** Calls every getter of a class and of its parts, so that it covers what any JDK can show. */
final class Dump {
    /** These show only what other getters do, or what differs between loaders. */
    private static final Set<String> PASSED_OVER = new HashSet<>(Arrays.asList(
            "getAnnotatedOwnerType", "getClass", "getClassLoader", "getClasses", "getConstructors",
            "getDeclaringExecutable", "getEnumConstants", "getFields", "getGenericDeclaration", "getMethods",
            "getModule", "getProtectionDomain"));

    private static final List<String> PARTS = Arrays.asList(
            "AnnotatedType", "Constructor", "Field", "Method", "Parameter", "RecordComponent", "TypeVariable");

    private static final Map<Class<?>, List<Method>> GETTERS = new HashMap<>();

    private final List<String> facts = new ArrayList<>();

    static List<String> of(List<Class<?>> classes) throws Exception {
        Dump dump = new Dump();
        for (Class<?> type : classes) {
            dump.add(type.getName(), type, Class.class);
            try {
                ObjectStreamClass form = ObjectStreamClass.lookup(type);
                dump.facts.add(type + " serialVersionUID=" + (form == null ? 0 : form.getSerialVersionUID()));
            } catch (LinkageError e) {
                dump.facts.add(type + " cannot be initialised");
            }
        }
        return dump.facts;
    }

    private static List<Method> getters(Class<?> kind) {
        List<Method> getters = new ArrayList<>();
        for (Method method : kind.getMethods()) {
            String name = method.getName();
            boolean isGetter = name.matches("(get|is)[A-Z].*|toGenericString|accessFlags");
            if (isGetter && method.getParameterCount() == 0 && !Modifier.isStatic(method.getModifiers())
                    && !PASSED_OVER.contains(name)) {
                getters.add(method);
            }
        }
        getters.sort(Comparator.comparing(Method::toString));
        return getters;
    }

    private void add(String owner, Object part, Class<?> kind) throws Exception {
        StringBuilder fact = new StringBuilder(owner);
        for (Method getter : GETTERS.computeIfAbsent(kind, Dump::getters)) {
            Object value;
            try {
                value = getter.invoke(part);
            } catch (InvocationTargetException e) {
                fact.append(' ').append(getter.getName()).append(" throws ").append(e.getCause().getClass());
                continue;
            }
            Class<?> result = getter.getReturnType();
            Class<?> element = result.isArray() ? result.getComponentType() : result;
            if (value != null && PARTS.contains(element.getSimpleName()) && !getter.getName().contains("Enclosing")) {
                for (Object item : result.isArray() ? (Object[]) value : new Object[] {value}) {
                    add(owner + "/" + getter.getName(), item, element);
                }
            } else {
                fact.append(' ').append(getter.getName()).append('=').append(text(value));
            }
        }
        facts.add(fact.toString());
    }

    private static String text(Object value) throws Exception {
        if (value instanceof Annotation) {
            Map<String, String> members = new TreeMap<>();
            for (Method member : ((Annotation) value).annotationType().getDeclaredMethods()) {
                member.setAccessible(member.getDeclaringClass().getClassLoader() != null);
                boolean isOpen = !member.getDeclaringClass().getName().matches("(jdk|sun)\\..*");
                members.put(member.getName(), isOpen && member.getParameterCount() == 0 ? text(member.invoke(value)) : "");
            }
            return ((Annotation) value).annotationType().getName() + members;
        }
        if (value instanceof Object[]) {
            List<String> items = new ArrayList<>();
            for (Object item : (Object[]) value) {
                items.add(text(item));
            }
            return items.toString();
        }
        return Arrays.deepToString(new Object[] {value});
    }
}
