package java.ajaxtrace;

import java.lang.invoke.MethodType;
import java.lang.reflect.AccessibleObject;
import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** A method or field of a class that the agent cannot name: a container's, or one inside the JDK. */
final class Getter {
    private static final class Member {
        final Class<?> type;
        final Field field;
        final Method method;

        Member(Class<?> type, AccessibleObject found) {
            this.type = type;
            this.field = found instanceof Field ? (Field) found : null;
            this.method = found instanceof Method ? (Method) found : null;
        }
    }

    private static final Object[] NO_ARGUMENTS = {};

    final String[] names;
    private final Map<Class<?>, Member> members = new ConcurrentHashMap<>();

    /** Most getters only ever meet one class. */
    private Member first;

    private Class<?>[] parameters = {};

    /** The first of these names that exists is used, as versions differ. */
    Getter(String... names) {
        this.names = names;
    }

    Getter taking(Class<?>... types) {
        parameters = types;
        return this;
    }

    Object get(Object target) throws ReflectiveOperationException {
        return get(target, NO_ARGUMENTS);
    }

    Object get(Object target, Object... arguments) throws ReflectiveOperationException {
        return target == null ? null : getAs(target.getClass(), target, arguments);
    }

    /** Applies each getter to what the one before gave. */
    static Object follow(Object start, Getter[] getters) throws ReflectiveOperationException {
        Object value = start;
        for (Getter getter : getters) {
            value = getter.get(value);
        }
        return value;
    }

    /** Looks the member up in a superclass of the target, whose own class is then not kept. */
    Object getAs(Class<?> type, Object target, Object... arguments) throws ReflectiveOperationException {
        Member member = first;
        if (member == null || member.type != type) {
            member = memberOf(type);
        }
        return member.method != null ? member.method.invoke(target, arguments) : member.field.get(target);
    }

    /** How the descriptor of its method starts. */
    String descriptorPrefix() {
        String method = MethodType.methodType(void.class, parameters).toMethodDescriptorString();
        return method.substring(0, method.length() - 1);
    }

    private Member memberOf(Class<?> type) throws NoSuchMethodException {
        Member member = members.get(type);
        if (member == null) {
            AccessibleObject found = find(type);
            makeAccessible(found);
            member = new Member(type, found);
            members.put(type, member);
            first = first == null ? member : first;
        }
        return member;
    }

    /** Unlike {@code setAccessible}, it needs no module to be opened, to the application too. */
    static native void makeAccessible(AccessibleObject member);

    /** A public method, or else a field, or else any method. */
    private AccessibleObject find(Class<?> type) throws NoSuchMethodException {
        for (String name : names) {
            try {
                return type.getMethod(name, parameters);
            } catch (NoSuchMethodException notPublic) {
                AccessibleObject member = findDeclared(type, name);
                if (member != null) {
                    return member;
                }
            }
        }
        throw new NoSuchMethodException(type.getName() + "." + names[0]);
    }

    private AccessibleObject findDeclared(Class<?> type, String name) {
        for (Class<?> owner = type; owner != null && parameters.length == 0; owner = owner.getSuperclass()) {
            for (Field field : owner.getDeclaredFields()) {
                if (field.getName().equals(name)) {
                    return field;
                }
            }
        }
        for (Class<?> owner = type; owner != null; owner = owner.getSuperclass()) {
            try {
                return owner.getDeclaredMethod(name, parameters);
            } catch (NoSuchMethodException notHere) {
                continue;
            }
        }
        return null;
    }
}
