package java.ajaxtrace;

import java.util.List;

/**
 * The servlet API, which stands in for a container that has no hooks of its own.
 *
 * <p>By then a filter may have changed the addresses, so they are not read, and such a request is
 * linked only by {@code traceparent}.
 */
final class Servlets {
    private final Getter method = new Getter("getMethod");
    private final Getter uri = new Getter("getRequestURI");
    private final Getter query = new Getter("getQueryString");
    private final Getter protocol = new Getter("getProtocol");
    private final Getter header = new Getter("getHeader").taking(String.class);
    private final Getter status = new Getter("getStatus");

    /** Reads all but the socket and the header from an {@code HttpServletRequest}. */
    void read(Object request, Incoming into) throws ReflectiveOperationException {
        Object parameters = query.get(request);
        into.method = method.get(request);
        into.target = parameters == null ? uri.get(request) : uri.get(request) + "?" + parameters;
        into.protocol = protocol.get(request);
    }

    Object traceparent(Object request) throws ReflectiveOperationException {
        return Incoming.traceparent(header, request);
    }

    static void addHooks(List<Hook> hooks, Exchanges exchanges) {
        Servlets api = new Servlets();
        hooks.add(api.service("javax", exchanges));
        hooks.add(api.service("jakarta", exchanges));
    }

    /** So that a servlet to which the request is forwarded does not draw again. */
    private static Hook.Scope passOver(final Track track) {
        track.isPassingOver = true;
        return new Hook.Scope() {
            @Override
            public void exit(Object result, boolean threw) {
                track.isPassingOver = false;
            }
        };
    }

    private Hook service(String root, final Exchanges exchanges) {
        String owner = root + "/servlet/http/HttpServlet";
        return new Hook("requests to servlets", owner, "service", "(L" + root + "/servlet/ServletRequest;") {
            @Override
            Scope enter(final Track track, Object self, final Object request, final Object response)
                    throws Exception {
                if (!track.isIdle() || track.isPassingOver || exchanges.isContainerPicking) {
                    return null;
                }
                final long id = exchanges.serve(track, Clock.now(), new Exchanges.Reader() {
                    @Override
                    public Object traceparent() throws Exception {
                        return Servlets.this.traceparent(request);
                    }

                    @Override
                    public void read(Incoming into) throws Exception {
                        Servlets.this.read(request, into);
                    }
                });
                if (id == 0) {
                    return passOver(track);
                }
                final Scope bound = track.bind(id);
                return new Scope() {
                    @Override
                    public void exit(Object result, boolean threw) throws Exception {
                        bound.exit(result, threw);
                        Exchanges.finish(track, id, status.get(response));
                    }
                };
            }
        };
    }
}
