package java.ajaxtrace;

import java.util.ArrayList;
import java.util.List;

/** A library, or a part of the JDK, whose hooks go in all together or not at all. */
final class Library {
    final String name;

    /** A class that every release has. With null the hooks are not checked, and must all be by type. */
    final String marker;

    /** What goes untraced without its hooks. */
    final String lost;

    /** What the user gets in their place, as a clause that can follow a semicolon, or null. */
    String instead;

    boolean isInJdk;

    /** Cleared if this session has no use for its hooks. */
    boolean isWanted = true;

    private final List<List<Hook>> variants = new ArrayList<>();

    Library(String name, String marker, String lost) {
        this.name = name;
        this.marker = marker;
        this.lost = lost;
    }

    Library instead(String clause) {
        instead = clause;
        return this;
    }

    /** Returns the list for the hooks of one range of releases. The first variant that fits is taken. */
    List<Hook> newVariant() {
        variants.add(new ArrayList<Hook>());
        return variants.get(variants.size() - 1);
    }

    Object[] sites() {
        List<Site> sites = new ArrayList<>();
        for (int variant = 0; variant < variants.size(); variant++) {
            List<Hook> hooks = variants.get(variant);
            for (int hook = 0; hook < hooks.size(); hook++) {
                for (Site site : hooks.get(hook).sites) {
                    site.variant = variant;
                    site.hookNumber = hook;
                    sites.add(site);
                }
            }
        }
        return sites.toArray();
    }
}
