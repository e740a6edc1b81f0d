package java.ajaxtrace;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;

/** The hooks of one session. */
final class Integrations {
    /** By site. Code from an earlier session may still run, so a site's index must never change. */
    private final List<Hook> bySite = new ArrayList<>();

    private final List<String> fields = new ArrayList<>();

    Integrations(Lottery lottery, Outgoing outgoing, Tasks starting, boolean watchSyscalls) {
        Exchanges exchanges = new Exchanges(lottery);
        Tasks tasks = new Tasks();
        List<Hook> all = new ArrayList<>();
        Tomcat.addHooks(all, exchanges, tasks);
        Jetty.addHooks(all, exchanges, tasks);
        Servlets.addHooks(all, exchanges);
        Pools.addHooks(all, tasks);
        Threads.addHooks(all, starting);
        UrlConnections.addHooks(all, outgoing);
        HttpClients.addHooks(all, outgoing);
        Statements.addHooks(all);
        if (watchSyscalls) {
            Mounts.addHooks(all);
        }
        for (Hook hook : all) {
            for (Site site : hook.sites) {
                bySite.add(site.isByType() ? new TypedHook(hook, site) : hook);
                String kind = site.mayBeStatic ? "static" : "";
                Collections.addAll(fields, hook.subject, site.owner, site.method, site.descriptorPrefix, kind);
            }
        }
    }

    /** Returns the subject, class, method, descriptor prefix and kind of each hook's sites in turn. */
    String[] sites() {
        return fields.toArray(new String[0]);
    }

    /** Null if the site has no hook in this session. */
    Hook at(int site) {
        return site < bySite.size() ? bySite.get(site) : null;
    }
}
