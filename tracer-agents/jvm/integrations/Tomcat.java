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
    private static final String QUEUE = "org/apache/tomcat/util/threads/TaskQueue";

    private final ServletRequests api = new ServletRequests();
    private final Getter remoteAddress = new Getter("getRemoteAddr");
    private final Getter remotePort = new Getter("getRemotePort");
    private final Getter localAddress = new Getter("getLocalAddr");
    private final Getter localPort = new Getter("getLocalPort");
    private final Getter coyoteRequest = new Getter("getCoyoteRequest", "coyoteRequest");
    private final Getter asyncContext = new Getter("asyncContext");
    private final Getter requestOfContext = new Getter("request");
    private final Getter wrapped = new Getter("wrapped");
    private final Getter response = new Getter("getResponse");
    private final Getter status = new Getter("getStatus");
    private final Exchanges exchanges;
    private volatile boolean hasQueued;

    /**
     * No hook goes into {@code Request}. Most of Tomcat's compiled code has some of that class
     * inlined, and would be discarded.
     */
    Tomcat(Integrations all) {
        exchanges = all.exchanges;
        final Tasks tasks = all.tasks;
        all.authors.addMachinery("org.apache.catalina.", "org.apache.coyote.", "org.apache.tomcat.");
        Library library = all.library("Tomcat", "org/apache/catalina/connector/Connector", NAME);
        List<Hook> hooks = library.instead(Exchanges.AT_SERVLETS).newVariant();
        hooks.add(new Hook(NAME, ADAPTER, "service", "(") {
            @Override
            Scope enter(Track track, Object self, Object key, Object reply) {
                return track.serving = new Service(track, key, reply);
            }
        }.reads(REQUEST, asyncContext).reads("org/apache/coyote/Response", status));
        hooks.add(new Hook(NAME, ADAPTER, "postParseRequest", "(") {
            @Override
            Scope enter(Track track, Object self, Object key, Object request) {
                // If the service began before the trace did, nothing would unbind the thread.
                Service service = serviceOf(track);
                return service == null || service.key != key ? null : service.parsing(request);
            }
        }.reads(REQUEST, api.getters()).reads(REQUEST, remoteAddress, remotePort, localAddress, localPort));
        hooks.add(new Hook(NAME, ASYNC, "setStarted", "(") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) {
                Service service = serviceOf(track);
                if (service != null) {
                    service.share();
                }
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
        // Only here is the status of an async request final.
        hooks.add(new Hook(NAME, ASYNC, "recycle", "()") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) throws Exception {
                Object key = coyoteRequest.get(requestOfContext.get(self));
                Cause served = exchanges.withdraw(key);
                if (served != null) {
                    Exchanges.finish(track, served, status.get(response.get(key)));
                }
                return null;
            }
        }.reads(ASYNC, requestOfContext).reads(REQUEST, coyoteRequest).reads("org/apache/coyote/Request", response));
        addQueue(all.library("Tomcat", QUEUE, "the waits for Tomcat's threads").newVariant());
    }

    /** A connection that has something to read waits in the queue only if every thread is busy. */
    private void addQueue(List<Hook> hooks) {
        final Getter pool = new Getter("parent");
        final Getter submitted = new Getter("getSubmittedCount");
        final Getter most = new Getter("getMaximumPoolSize");
        final Identities<Long> queued = new Identities<>("the waits of some " + NAME, Budget.limit() / 16);
        hooks.add(new Hook.Passive(NAME, QUEUE, "offer", "(Ljava/lang/Runnable;)") {
            @Override
            Scope enter(Track track, Object self, Object task, Object second) throws Exception {
                Object threads = pool.get(self);
                if (threads != null && (Integer) submitted.get(threads) > (Integer) most.get(threads)) {
                    hasQueued = true;
                    queued.put(task, Clock.now());
                }
                return null;
            }
        }.reads(QUEUE, pool).reads("org/apache/tomcat/util/threads/ThreadPoolExecutor", submitted));
        hooks.add(new Hook.Passive(NAME, "org/apache/tomcat/util/net/SocketProcessorBase", "run", "()") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) {
                Long since = hasQueued ? queued.remove(self) : null;
                Track own = since == null ? track : Session.track();
                if (own != null) {
                    own.queuedNanos = since == null ? 0 : Clock.now() - since;
                }
                return null;
            }
        });
    }

    private static Service serviceOf(Track track) {
        return track.serving instanceof Service ? (Service) track.serving : null;
    }

    /** One call of the adapter. The thread is bound once the request is parsed, and until this ends. */
    private final class Service implements Hook.Scope {
        final Object key;
        private final Object reply;
        private final Track track;
        private final Path outer;
        private Object request;

        /** Set while only this thread knows of the request, which is far cheaper than to share it. */
        private Cause served;

        Service(Track track, Object key, Object reply) {
            this.track = track;
            this.key = key;
            this.reply = reply;
            outer = track.innermost();
        }

        Hook.Scope parsing(Object parsed) {
            request = parsed;
            final long start = Clock.now();
            return new Hook.Scope() {
                @Override
                public void exit(Object result, boolean threw) throws Exception {
                    served = exchanges.begin(track, key, start, reader(request));
                    if (served != null && track.queuedNanos >= Waits.MIN_QUEUED_NANOS) {
                        Notes.queued(track.records, Clock.now(), served.token, track.queuedNanos, Waits.threads());
                    }
                    track.queuedNanos = 0;
                    if (served != null && track.isIdle()) {
                        track.bind(served);
                    }
                }
            };
        }

        void share() {
            exchanges.share(key, served);
            served = null;
        }

        @Override
        public void exit(Object result, boolean threw) throws Exception {
            track.serving = null;
            try {
                // Tomcat has cleared that field unless the request goes on.
                if (served != null && asyncContext.get(request) == null) {
                    Exchanges.finish(track, served, status.get(reply));
                } else {
                    share();
                }
            } finally {
                track.endAbove(outer == null ? -1 : outer.depth, Wire.TAG_THROW);
            }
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
