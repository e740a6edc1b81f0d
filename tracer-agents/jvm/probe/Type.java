package java.ajaxtrace;

/** A class or an interface that the agent cannot name, in whichever loader. */
final class Type extends ClassValue<Boolean> {
    private final String name;

    Type(String internalName) {
        name = internalName.replace('/', '.');
    }

    boolean has(Object object) {
        return object != null && get(object.getClass());
    }

    @Override
    protected Boolean computeValue(Class<?> type) {
        if (type == null) {
            return false;
        }
        for (Class<?> supertype : type.getInterfaces()) {
            if (computeValue(supertype)) {
                return true;
            }
        }
        return type.getName().equals(name) || computeValue(type.getSuperclass());
    }
}
