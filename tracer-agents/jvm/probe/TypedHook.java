package java.ajaxtrace;

/**
 * Lets a hook see only receivers of its site's type.
 *
 * <p>A class gets its probes before its supertypes are loaded, so only an object can tell.
 */
final class TypedHook extends Hook {
    private final Hook hook;
    private final ClassValue<Boolean> hasType;

    TypedHook(Site site) {
        super(site.subject, site.owner, site.names[0], site.descriptorPrefix);
        hook = site.hook;
        final String name = site.owner.replace('/', '.');
        hasType = new ClassValue<Boolean>() {
            @Override
            protected Boolean computeValue(Class<?> type) {
                return isA(type, name);
            }
        };
    }

    private static boolean isA(Class<?> type, String name) {
        if (type == null) {
            return false;
        }
        for (Class<?> supertype : type.getInterfaces()) {
            if (isA(supertype, name)) {
                return true;
            }
        }
        return type.getName().equals(name) || isA(type.getSuperclass(), name);
    }

    @Override
    Track track() {
        return null;
    }

    @Override
    Scope enter(Track none, Object self, Object first, Object second) throws Exception {
        return self != null && hasType.get(self.getClass()) ? hook.enter(hook.track(), self, first, second) : null;
    }
}
