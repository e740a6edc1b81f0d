package java.ajaxtrace;

import java.util.ArrayList;
import java.util.List;

/** Methods of a container, a library or the JDK, and what to do around them. */
abstract class Hook {
    /** What to do when the method returns or throws. */
    interface Scope {
        /** The result is null unless it is an object. A constructor's is its object. */
        void exit(Object result, boolean threw) throws Exception;
    }

    /** A hook that sits on paths that every thread takes, so it gives no thread a track. */
    abstract static class Passive extends Hook {
        Passive(String subject, String owner, String method, String descriptorPrefix) {
            super(subject, owner, method, descriptorPrefix);
        }

        @Override
        final Track track() {
            return Session.existingTrack();
        }
    }

    /** What goes missing if the hook fails, as in "requests to Tomcat". */
    final String subject;

    /** A class, a method and the start of its descriptor in turn. A class may hold wildcards. */
    final List<String> sites = new ArrayList<>();

    Hook(String subject, String owner, String method, String descriptorPrefix) {
        this.subject = subject;
        also(owner, method, descriptorPrefix);
    }

    final Hook also(String owner, String method, String descriptorPrefix) {
        sites.add(owner);
        sites.add(method);
        sites.add(descriptorPrefix);
        return this;
    }

    Track track() {
        return Session.track();
    }

    /**
     * Gets the receiver, and the first two arguments if they are objects. The track is null only
     * for a passive hook. May return null.
     */
    abstract Scope enter(Track track, Object self, Object first, Object second) throws Exception;
}
