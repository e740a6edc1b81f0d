package java.ajaxtrace;

import java.util.ArrayList;
import java.util.List;

/** What a hook needs of one class: a method to surround, or members to read. */
final class Site {
    /**
     * An internal name, which may hold wildcards. With {@code +} in front it stands for every class
     * outside the JDK whose objects have that type.
     */
    final String owner;

    /** Null if there are getters. */
    final String method;

    final String descriptorPrefix;
    final Getter[] getters;
    final List<Site> alternatives = new ArrayList<>(0);
    int firstJdk;
    int lastJdk = Integer.MAX_VALUE;
    boolean isOptional;
    boolean mayBeStatic;

    Site(String owner, String method, String descriptorPrefix) {
        this.owner = owner;
        this.method = method;
        this.descriptorPrefix = descriptorPrefix;
        getters = new Getter[0];
    }

    Site(String owner, Getter[] getters) {
        this.owner = owner;
        this.getters = getters;
        method = null;
        descriptorPrefix = null;
    }

    boolean isByType() {
        return owner.startsWith("+");
    }
}
