package java.ajaxtrace;

import java.util.ArrayList;
import java.util.List;

/** Methods of a container, a library or the JDK, and what to do around them. */
abstract class Hook {
    /** What to do when the method returns or throws. */
    interface Scope {
        /** A constructor's result is its object. A primitive is null, without {@link #seesResult}. */
        void exit(Object result, boolean threw) throws Exception;
    }

    /** What {@link #enter} returns to give the method another argument. See {@link #replaces}. */
    static class Replacement implements Scope {
        final Object argument;

        Replacement(Object argument) {
            this.argument = argument;
        }

        @Override
        public void exit(Object result, boolean threw) throws Exception {}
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

    static final int JDK = Integer.parseInt(System.getProperty("java.specification.version").replace("1.8", "8"));

    /** What goes missing if the hook fails, as in "requests to Tomcat". */
    final String subject;

    /** The methods that it surrounds and the members that it reads. A release that lacks one does not fit. */
    final List<Site> sites = new ArrayList<>();

    /** Where the sites begin that were named last. */
    private int latest;

    /**
     * The owner is a class's internal name, which may hold wildcards. With {@code +} in front it
     * stands for every class outside the JDK whose objects have that type. Several methods may
     * have {@code |} between them, and one of them is enough.
     */
    Hook(String subject, String owner, String method, String descriptorPrefix) {
        this.subject = subject;
        also(owner, method, descriptorPrefix);
    }

    final Hook also(String owner, String method, String descriptorPrefix) {
        latest = sites.size();
        sites.add(new Site(this, owner, method.split("\\|"), descriptorPrefix));
        return this;
    }

    /** Where other releases have the method that was named last. One of them is enough. */
    final Hook or(String owner, String method, String descriptorPrefix) {
        also(owner, method, descriptorPrefix).last().isAlternative = true;
        return this;
    }

    /** Says that the hook uses these getters on objects of this class. */
    final Hook reads(String owner, Getter... getters) {
        latest = sites.size();
        for (Getter getter : getters) {
            sites.add(new Site(null, owner, getter.names, getter.descriptorPrefix()));
        }
        return this;
    }

    /** What was named last is needed only from this JDK on. */
    final Hook since(int jdk) {
        for (Site site : sites.subList(latest, sites.size())) {
            site.isExpected = JDK >= jdk;
        }
        return this;
    }

    /** The method that was named last may be missing. */
    final Hook optional() {
        last().isExpected = false;
        return this;
    }

    /** The class that was named last may be missing. If it is there, it must fit. */
    final Hook ifPresent() {
        for (Site site : sites.subList(latest, sites.size())) {
            site.isOptional = true;
        }
        return this;
    }

    /** The method that was named last may be static. Its receiver is then null. */
    final Hook evenIfStatic() {
        last().mayBeStatic = true;
        return this;
    }

    /**
     * Chooses what the hook gets from the method named last, by arguments' numbers from 0 or {@link
     * Site#SELF}: as {@code first}, as {@code second}, and a third in place of {@code self}, except at a
     * site by type. A boolean or a whole number comes as a {@code Long}, any other as a {@code Double}.
     */
    final Hook sees(int... arguments) {
        Site site = last();
        site.first = arguments[0];
        site.second = arguments.length > 1 ? arguments[1] : Site.SELF;
        site.self = arguments.length > 2 && !site.isByType ? arguments[2] : Site.SELF;
        site.boxesArguments = true;
        return this;
    }

    /** The scope gets a primitive result of the method named last, boxed as by {@link #sees}. */
    final Hook seesResult() {
        last().boxesResult = true;
        return this;
    }

    /** Lets a {@link Replacement} take the place of this argument of the method named last, an object. */
    final Hook replaces(int argument) {
        last().replaced = argument;
        return this;
    }

    private Site last() {
        return sites.get(sites.size() - 1);
    }

    Track track() {
        return Session.track();
    }

    /**
     * Gets the receiver, and the first two arguments if they are objects, unless {@link #sees} chose
     * others. The track is null only for a passive hook. May return null.
     */
    abstract Scope enter(Track track, Object self, Object first, Object second) throws Exception;
}
