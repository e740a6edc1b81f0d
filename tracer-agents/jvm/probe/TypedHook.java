package java.ajaxtrace;

/**
 * Lets a hook see only receivers of its site's type.
 *
 * <p>A class gets its probes before its supertypes are loaded, so only an object can tell.
 */
final class TypedHook extends Hook {
    private final Hook hook;
    private final Type type;

    TypedHook(Site site) {
        super(site.subject, site.owner, site.names[0], site.descriptorPrefix);
        hook = site.hook;
        type = new Type(site.owner);
    }

    @Override
    Track track() {
        return null;
    }

    @Override
    Scope enter(Track none, Object self, Object first, Object second) throws Exception {
        return type.has(self) ? hook.enter(hook.track(), self, first, second) : null;
    }
}
