package java.ajaxtrace;

import java.net.InetSocketAddress;

/** What is recorded of a request. No body, cookie or other header is ever read. */
final class Incoming {
    /** One more than ajaxtrace keeps of a URL, so that it can mark the cut. */
    static final int MAX_TARGET = 2049;

    static final int MAX_FIELD = 256;

    Object method;
    Object target;
    Object protocol;
    Object traceparent;
    Object clientAddress;
    Object clientPort;
    Object serverAddress;
    Object serverPort;

    /** Or else the header of the same form that a traced client sends unasked. */
    static Object traceparent(Getter header, Object headers) throws ReflectiveOperationException {
        Object standard = header.get(headers, Outgoing.TRACEPARENT);
        return standard != null ? standard : header.get(headers, "ajaxtrace-id");
    }

    void setSocket(Object client, Object server) {
        if (client instanceof InetSocketAddress && server instanceof InetSocketAddress) {
            clientAddress = ((InetSocketAddress) client).getAddress().getHostAddress();
            clientPort = ((InetSocketAddress) client).getPort();
            serverAddress = ((InetSocketAddress) server).getAddress().getHostAddress();
            serverPort = ((InetSocketAddress) server).getPort();
        }
    }

    /** In the order of a {@code SERVED} record. */
    String[] texts() {
        return new String[] {
            cut(method, MAX_FIELD),
            cut(target, MAX_TARGET),
            cut(protocol, MAX_FIELD),
            cut(traceparent, MAX_FIELD),
            cut(clientAddress, MAX_FIELD),
            cut(serverAddress, MAX_FIELD),
        };
    }

    long ports() {
        return (long) port(clientPort) << 16 | port(serverPort);
    }

    private static int port(Object port) {
        return port instanceof Integer && (Integer) port >>> 16 == 0 ? (Integer) port : 0;
    }

    private static String cut(Object field, int limit) {
        String text = field == null ? "" : field.toString();
        return text.length() > limit ? text.substring(0, limit) : text;
    }
}
