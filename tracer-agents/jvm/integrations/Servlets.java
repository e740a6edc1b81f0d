package java.ajaxtrace;

import java.lang.reflect.InvocationHandler;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;

/**
 * The servlet API, which stands in for a container that has no hooks of its own.
 *
 * <p>By then a valve may have changed the addresses, so they are not read, and such a request is
 * linked only by its header. It is known by the container's own request object.
 */
@Integration(server = "servlets", isFallback = true)
final class Servlets {
    private static final String NAME = "requests to servlets";

    private final Exchanges exchanges;
    private final ServletRequests requests = new ServletRequests();
    private final Getter wrappedRequest = new Getter("request");
    private final Getter wrappedResponse = new Getter("response");
    private final Getter dispatcher = new Getter("getDispatcherType");
    private final Getter isAsync = new Getter("isAsyncStarted");
    private final Getter asyncContext = new Getter("getAsyncContext");
    private final Getter status = new Getter("getStatus");
    private final Getter isCommitted = new Getter("isCommitted");

    Servlets(Integrations all) {
        exchanges = all.exchanges;
        for (String root : new String[] {"javax", "jakarta"}) {
            all.library("the servlet API", root + "/servlet/http/HttpServlet", NAME).newVariant().add(service(root));
        }
    }

    private Hook service(String root) {
        final String api = root + ".servlet.";
        final String requestWrapper = api + "ServletRequestWrapper";
        final String responseWrapper = api + "ServletResponseWrapper";
        String folder = api.replace('.', '/');
        return new Hook(NAME, folder + "http/HttpServlet", "service", "(L" + folder + "ServletRequest;") {
            @Override
            Scope enter(Track track, Object self, Object request, Object response) throws Exception {
                if (!track.isIdle() || track.isPassingOver || exchanges.isContainerPicking) {
                    return null;
                }
                return dispatch(
                        api,
                        track,
                        unwrapped(request, requestWrapper, wrappedRequest),
                        unwrapped(response, responseWrapper, wrappedResponse));
            }
        }.reads(folder + "http/HttpServletRequest", requests.getters())
                .reads(folder + "ServletRequest", dispatcher, isAsync, asyncContext)
                .reads(folder + "http/HttpServletResponse", status, isCommitted)
                .reads(folder + "ServletRequestWrapper", wrappedRequest)
                .reads(folder + "ServletResponseWrapper", wrappedResponse);
    }

    /** A wrapper's methods are the application's, so they are not called. */
    private static Object unwrapped(Object object, String wrapper, Getter wrapped) throws Exception {
        for (Class<?> type = object.getClass(); type != null; type = type.getSuperclass()) {
            if (type.getName().equals(wrapper)) {
                return unwrapped(wrapped.getAs(type, object), wrapper, wrapped);
            }
        }
        return object;
    }

    private Hook.Scope dispatch(final String api, Track track, final Object request, final Object response)
            throws Exception {
        String kind = String.valueOf(dispatcher.get(request));
        // A filter may forward a request before any servlet has had it.
        if (kind.equals("REQUEST") || (kind.equals("FORWARD") && !exchanges.isShared(request))) {
            exchanges.share(request, exchanges.serve(track, request, Clock.now(), requests.new Reader(request)));
        }
        final Path bound = exchanges.bind(track, request);
        if (bound == null) {
            return passOver(track);
        }
        return new Hook.Scope() {
            @Override
            public void exit(Object result, boolean threw) throws Exception {
                bound.exit(result, threw);
                if (Boolean.TRUE.equals(isAsync.get(request))) {
                    listen(api, request, response);
                } else {
                    // What a throw becomes is for a filter or the container to decide.
                    finish(request, threw && !Boolean.TRUE.equals(isCommitted.get(response)) ? null : response);
                }
            }
        };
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

    private void finish(Object request, Object response) throws Exception {
        Cause served = exchanges.withdraw(request);
        if (served != null) {
            Exchanges.finish(Session.track(), served, status.get(response));
        }
    }

    /** The API tells of an async request's end, and of its timeout, only to a listener. */
    private void listen(String api, Object request, Object response) throws Exception {
        ClassLoader loader = request.getClass().getClassLoader();
        Class<?> listener = Class.forName(api + "AsyncListener", false, loader);
        Class<?> context = Class.forName(api + "AsyncContext", false, loader);
        Object proxy = Proxy.newProxyInstance(
                listener.getClassLoader(), new Class<?>[] {listener}, new Listener(request, response));
        context.getMethod("addListener", listener).invoke(asyncContext.get(request), proxy);
    }

    private final class Listener implements InvocationHandler {
        private final Session session = Session.current;
        private final Object request;
        private final Object response;

        Listener(Object request, Object response) {
            this.request = request;
            this.response = response;
        }

        @Override
        public Object invoke(Object proxy, Method method, Object[] arguments) {
            switch (method.getName()) {
                case "equals":
                    return proxy == arguments[0];
                case "hashCode":
                    return System.identityHashCode(proxy);
                case "toString":
                    return "ajaxtrace";
                case "onComplete":
                    complete();
                    return null;
                default:
                    return null;
            }
        }

        private void complete() {
            try {
                if (session == Session.current) {
                    finish(request, response);
                }
            } catch (Exception | LinkageError | VirtualMachineError e) {
                Session.skip(Wire.SKIP_AGENT_FAILED, "the ends of some " + NAME, "the agent could not read them: " + e.getClass().getName());
            }
        }
    }
}
