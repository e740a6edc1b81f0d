package java.ajaxtrace;

import java.lang.reflect.AccessibleObject;
import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** A method or field of a container's object, whose class the boot loader cannot name. */
final class Getter {
    private static final Class<?>[] NO_PARAMETERS = {};
    private static final Class<?>[] STRING_PARAMETER = {String.class};
    private static final Object[] NO_ARGUMENTS = {};

    private final String[] names;
    private final Map<Class<?>, AccessibleObject> members = new ConcurrentHashMap<>();

    /** The first of these names that exists is used, as versions of a container differ. */
    Getter(String... names) {
        this.names = names;
    }

    Object get(Object target) throws ReflectiveOperationException {
        if (target == null) {
            return null;
        }
        AccessibleObject member = member(target.getClass(), NO_PARAMETERS);
        return member instanceof Field
                ? ((Field) member).get(target)
                : ((Method) member).invoke(target, NO_ARGUMENTS);
    }

    String lookUp(Object target, String key) throws ReflectiveOperationException {
        return (String) ((Method) member(target.getClass(), STRING_PARAMETER)).invoke(target, key);
    }

    private AccessibleObject member(Class<?> type, Class<?>[] parameters)
            throws NoSuchMethodException {
        AccessibleObject member = members.get(type);
        if (member == null) {
            member = find(type, parameters);
            member.setAccessible(true);
            members.put(type, member);
        }
        return member;
    }

    private AccessibleObject find(Class<?> type, Class<?>[] parameters)
            throws NoSuchMethodException {
        for (String name : names) {
            try {
                return type.getMethod(name, parameters);
            } catch (NoSuchMethodException notAMethod) {
                for (Class<?> owner = type; owner != null; owner = owner.getSuperclass()) {
                    for (Field field : owner.getDeclaredFields()) {
                        if (field.getName().equals(name)) {
                            return field;
                        }
                    }
                }
            }
        }
        throw new NoSuchMethodException(type.getName() + "." + names[0]);
    }
}
