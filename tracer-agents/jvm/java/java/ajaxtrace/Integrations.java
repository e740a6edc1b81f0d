package java.ajaxtrace;

import java.util.ArrayList;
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
            for (int site = 0; site < hook.sites.size(); site += 3) {
                bySite.add(hook);
                fields.add(hook.subject);
                fields.addAll(hook.sites.subList(site, site + 3));
            }
        }
    }

    /** Returns the subject, class, method and descriptor prefix of each hook's sites in turn. */
    String[] sites() {
        return fields.toArray(new String[0]);
    }

    /** Null if the site has no hook in this session. */
    Hook at(int site) {
        return site < bySite.size() ? bySite.get(site) : null;
    }
}
