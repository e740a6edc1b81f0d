package java.ajaxtrace;

import java.util.Collections;
import java.util.Enumeration;

/** What is recorded of a request. No body is ever read, and no header but those that name a trace. */
final class Incoming {
    boolean isSecure;
    Object method;
    Object target;
    Object protocol;

    /** Null if they are unknown. */
    Ends ends;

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

    void record(Records records, long time, long token, Object traceparent, String tracestate) {
        boolean isMultiplexed = !text(protocol).startsWith("HTTP/1");
        Notes.served(records, time, token, Wire.PROTOCOL_HTTP, isMultiplexed, isSecure, ends,
                text(method), text(target), text(traceparent), tracestate);
    }

    private static String text(Object field) {
        return field == null ? "" : field.toString();
    }
}
