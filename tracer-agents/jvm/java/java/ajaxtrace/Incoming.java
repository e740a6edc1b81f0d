package java.ajaxtrace;

import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;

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

    void setSocket(Object client, Object server) {
        if (client instanceof InetSocketAddress && server instanceof InetSocketAddress) {
            clientAddress = ((InetSocketAddress) client).getAddress().getHostAddress();
            clientPort = ((InetSocketAddress) client).getPort();
            serverAddress = ((InetSocketAddress) server).getAddress().getHostAddress();
            serverPort = ((InetSocketAddress) server).getPort();
        }
    }

    /** The text of a {@code SERVED} record. */
    byte[] encode() {
        StringBuilder text = new StringBuilder(160);
        append(text, method, MAX_FIELD);
        append(text, target, MAX_TARGET);
        append(text, protocol, MAX_FIELD);
        append(text, traceparent, MAX_FIELD);
        append(text, clientAddress, MAX_FIELD);
        append(text, clientPort, MAX_FIELD);
        append(text, serverAddress, MAX_FIELD);
        append(text, serverPort, MAX_FIELD);
        return text.toString().getBytes(StandardCharsets.UTF_8);
    }

    private static void append(StringBuilder text, Object field, int limit) {
        // A NUL of the client's would shift the later fields, and let it choose its own socket.
        String value = field == null ? "" : field.toString().replace('\0', '\ufffd');
        text.append(value.length() > limit ? value.substring(0, limit) : value).append('\0');
    }
}
