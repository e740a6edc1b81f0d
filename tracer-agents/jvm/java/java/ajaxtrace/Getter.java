package java.ajaxtrace;

import java.lang.reflect.AccessibleObject;
import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** A method or field of a class that the agent cannot name: a container's, or one inside the JDK. */
final class Getter {
    private static final Object[] NO_ARGUMENTS = {};

    private final String[] names;
    private final Map<Class<?>, AccessibleObject> members = new ConcurrentHashMap<>();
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
        if (target == null) {
            return null;
        }
        AccessibleObject member = members.get(target.getClass());
        if (member == null) {
            member = find(target.getClass());
            makeAccessible(member);
            members.put(target.getClass(), member);
        }
        return member instanceof Field ? ((Field) member).get(target) : ((Method) member).invoke(target, arguments);
    }

    /** Unlike {@code setAccessible}, it needs no module to be opened, to the application too. */
    private static native void makeAccessible(AccessibleObject member);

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
