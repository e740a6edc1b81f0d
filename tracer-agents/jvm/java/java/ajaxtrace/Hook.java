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

    /** The methods that it surrounds. */
    final List<Site> sites = new ArrayList<>();

    /** Those, and what its getters read. A release that lacks one does not fit. */
    final List<Site> needs = new ArrayList<>();

    /** See {@link Site#owner} for the forms that an owner can take. */
    Hook(String subject, String owner, String method, String descriptorPrefix) {
        this.subject = subject;
        also(owner, method, descriptorPrefix);
    }

    final Hook also(String owner, String method, String descriptorPrefix) {
        Site site = new Site(owner, method, descriptorPrefix);
        sites.add(site);
        needs.add(site);
        return this;
    }

    /** Where other releases have the method that was named last. One of them is enough. */
    final Hook or(String owner, String method, String descriptorPrefix) {
        Site site = new Site(owner, method, descriptorPrefix);
        sites.add(site);
        last().alternatives.add(site);
        return this;
    }

    /** Says that the hook uses these getters on objects of this class. */
    final Hook reads(String owner, Getter... getters) {
        needs.add(new Site(owner, getters));
        return this;
    }

    /** What was named last is needed only from this JDK on. */
    final Hook since(int jdk) {
        last().firstJdk = jdk;
        return this;
    }

    /** What was named last is needed only up to this JDK. */
    final Hook until(int jdk) {
        last().lastJdk = jdk;
        return this;
    }

    /** The class that was named last may be missing. If it is there, it must fit. */
    final Hook ifPresent() {
        last().isOptional = true;
        return this;
    }

    /** The method that was named last may be static. The hook then gets its first three arguments. */
    final Hook evenIfStatic() {
        sites.get(sites.size() - 1).mayBeStatic = true;
        return this;
    }

    private Site last() {
        return needs.get(needs.size() - 1);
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
