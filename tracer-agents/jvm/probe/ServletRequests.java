package java.ajaxtrace;

/** Reads an {@code HttpServletRequest}. */
final class ServletRequests {
    private final Getter method = new Getter("getMethod");
    private final Getter uri = new Getter("getRequestURI");
    private final Getter query = new Getter("getQueryString");
    private final Getter protocol = new Getter("getProtocol");
    private final Getter scheme = new Getter("getScheme");
    private final Getter header = new Getter("getHeader").taking(String.class);
    private final Getter headers = new Getter("getHeaders").taking(String.class);

    Getter[] getters() {
        return new Getter[] {method, uri, query, protocol, scheme, header, headers};
    }

    /** Reads all but the socket. */
    class Reader extends Exchanges.Reader {
        private final Object request;

        Reader(Object request) {
            super(request, header, headers);
            this.request = request;
        }

        @Override
        public void read(Incoming into) throws Exception {
            into.method = method.get(request);
            into.setTarget(uri.get(request), query.get(request));
            into.protocol = protocol.get(request);
            into.isSecure = "https".equals(scheme.get(request));
        }
    }
}
