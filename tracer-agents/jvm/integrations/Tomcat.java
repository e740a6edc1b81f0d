package java.ajaxtrace;

import java.util.List;

/** Tomcat 9 to 11. A request is known by its Coyote object, and read before any valve changes it. */
@Integration(
        server = "Tomcat",
        signs = {"Catalina-util", "http-nio", "https-", "catalina.jar", "tomcat-embed-core"},
        packages = {"org.apache.catalina.", "org.apache.coyote.", "org.apache.jasper.", "org.apache.tomcat."})
final class Tomcat {
    private static final String NAME = "requests to Tomcat";
    private static final String ADAPTER = "org/apache/catalina/connector/CoyoteAdapter";
    private static final String REQUEST = "org/apache/catalina/connector/Request";
    private static final String ASYNC = "org/apache/catalina/core/AsyncContextImpl";

    private final ServletRequests api = new ServletRequests();
    private final Getter remoteAddress = new Getter("getRemoteAddr");
    private final Getter remotePort = new Getter("getRemotePort");
    private final Getter localAddress = new Getter("getLocalAddr");
    private final Getter localPort = new Getter("getLocalPort");
    private final Getter coyoteRequest = new Getter("getCoyoteRequest", "coyoteRequest");
    private final Getter wrapped = new Getter("wrapped");
    private final Getter response = new Getter("getResponse");
    private final Getter status = new Getter("getStatus");

    Tomcat(Integrations all) {
        final Exchanges exchanges = all.exchanges;
        final Tasks tasks = all.tasks;
        all.authors.addMachinery("org.apache.catalina.", "org.apache.coyote.", "org.apache.tomcat.");
        Library library = all.library("Tomcat", "org/apache/catalina/connector/Connector", NAME);
        List<Hook> hooks = library.instead(Exchanges.AT_SERVLETS).newVariant();
        // The thread is bound once the request is parsed, and until this method ends.
        hooks.add(new Hook(NAME, ADAPTER, "service", "(") {
            @Override
            Scope enter(final Track track, Object self, Object first, Object second) {
                final Path outer = track.innermost();
                return new Scope() {
                    @Override
                    public void exit(Object result, boolean threw) {
                        track.endAbove(outer == null ? -1 : outer.depth, Wire.TAG_THROW);
                        exchanges.shareOwn(track);
                    }
                };
            }
        });
        hooks.add(new Hook(NAME, ADAPTER, "postParseRequest", "(") {
            @Override
            Scope enter(final Track track, Object self, final Object key, final Object request) {
                final long start = Clock.now();
                return new Scope() {
                    @Override
                    public void exit(Object result, boolean threw) throws Exception {
                        exchanges.shareOwn(track);
                        long id = exchanges.begin(track, key, start, reader(request));
                        if (id != 0) {
                            track.own = new Exchanges.Own(request, key, id);
                            if (track.isIdle()) {
                                track.bind(id);
                            }
                        }
                    }
                };
            }
        }.reads(REQUEST, api.getters()).reads(REQUEST, remoteAddress, remotePort, localAddress, localPort));
        hooks.add(new Hook(NAME, REQUEST, "startAsync", "(") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) {
                exchanges.shareOwn(track);
                return null;
            }
        });
        hooks.add(exchanges.binding(NAME, ADAPTER, "asyncDispatch", "("));
        hooks.add(tasks.submitting(ASYNC, "start"));
        hooks.add(new Hook(NAME, ASYNC + "$RunnableWrapper", "run", "()") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) throws Exception {
                Path task = tasks.takeUpIfWaiting(track, wrapped.get(self));
                return task != null ? task : exchanges.bind(track, coyoteRequest.get(self));
            }
        }.reads(ASYNC + "$RunnableWrapper", wrapped, coyoteRequest));
        // Only here is the status final, for a request that throws or is async.
        hooks.add(new Hook(NAME, REQUEST, "recycle", "()") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) throws Exception {
                Exchanges.Own own = track.own;
                if (own != null && own.request == self) {
                    track.own = null;
                    finish(track, own.id, own.key);
                } else {
                    Object key = coyoteRequest.get(self);
                    finish(track, exchanges.withdraw(key), key);
                }
                return null;
            }
        }.reads(REQUEST, coyoteRequest)
                .reads("org/apache/coyote/Request", response)
                .reads("org/apache/coyote/Response", status));
    }

    private void finish(Track track, long id, Object key) throws Exception {
        if (id != 0) {
            Exchanges.finish(track, id, status.get(response.get(key)));
        }
    }

    private Exchanges.Reader reader(final Object request) {
        return api.new Reader(request) {
            @Override
            public void read(Incoming into) throws Exception {
                super.read(into);
                into.ends = Ends.of(
                        remoteAddress.get(request), remotePort.get(request), localAddress.get(request), localPort.get(request));
            }
        };
    }
}
