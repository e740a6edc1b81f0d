package java.ajaxtrace;

import java.net.InetSocketAddress;
import java.util.Collections;
import java.util.Enumeration;

/** What is recorded of a request. No body is ever read, and no header but those that name a trace. */
final class Incoming {
    /** One more than ajaxtrace keeps of a URL, so that it can mark the cut. */
    static final int MAX_TARGET = 2049;

    static final int MAX_FIELD = 256;

    /** What a traced client sends unasked, in the form of a {@code traceparent}. */
    static final String OWN_HEADER = "ajaxtrace-id";

    boolean isSecure;
    Object method;
    Object target;
    Object protocol;
    Object traceparent;
    Object clientAddress;
    Object clientPort;
    Object serverAddress;
    Object serverPort;

    /** The query may be null. */
    void setTarget(Object path, Object query) {
        target = query == null ? path : path + "?" + query;
    }

    /** The values of a header that may be repeated, as one. Null if there are none. */
    static String joined(Object values) {
        Iterable<?> all = values instanceof Enumeration ? Collections.list((Enumeration<?>) values) : (Iterable<?>) values;
        StringBuilder text = new StringBuilder();
        for (Object value : all == null ? Collections.emptyList() : all) {
            text.append(text.length() == 0 ? "" : ",").append(value);
        }
        return text.length() == 0 ? null : text.toString();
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
