package java.ajaxtrace;

/** A container's method, and what to do around it. */
abstract class Hook {
    /** What to do when the method returns or throws. */
    interface Scope {
        void exit() throws Exception;
    }

    final String container;
    final String owner;
    final String method;
    final String descriptorPrefix;

    Hook(String container, String owner, String method, String descriptorPrefix) {
        this.container = container;
        this.owner = owner;
        this.method = method;
        this.descriptorPrefix = descriptorPrefix;
    }

    /** Gets the receiver, and the first two arguments if they are objects. May return null. */
    abstract Scope enter(Track track, Object self, Object first, Object second) throws Exception;
}
