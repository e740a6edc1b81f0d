package java.ajaxtrace;

import java.nio.charset.StandardCharsets;

/** The JSON of a {@code NOTE} record, for what is too rare to have a record of its own. */
final class Note {
    /** One more than ajaxtrace keeps, so that it can tell a cut one. */
    private static final int MAX_TRACESTATE = 513;

    private final StringBuilder json = new StringBuilder(160);

    Note(String type, long id) {
        json.append("{\"type\":\"").append(type).append("\",\"id\":").append(id);
    }

    /** What an export needs to know of a request besides its ids. Null if that is as usual. */
    static Note context(long id, boolean isSecure, String traceparent, String tracestate) {
        if (!isSecure && (traceparent == null || (traceparent.endsWith("-01") && tracestate == null))) {
            return null;
        }
        return new Note("context", id)
                .with("secure", isSecure)
                .withText(Outgoing.TRACEPARENT, traceparent, Incoming.MAX_FIELD)
                .withText(Outgoing.TRACESTATE, tracestate, MAX_TRACESTATE);
    }

    /** For a number, a boolean, or an array of JSON values. */
    Note with(String name, Object value) {
        json.append(",\"").append(name).append("\":").append(value);
        return this;
    }

    Note withText(String name, String text, int limit) {
        return text == null ? this : with(name, quoted(text, limit));
    }

    static String quoted(String text, int limit) {
        StringBuilder quoted = new StringBuilder().append('"');
        for (int i = 0; i < Math.min(text.length(), limit); i++) {
            char c = text.charAt(i);
            if (c < ' ' || c == '"' || c == '\\') {
                quoted.append("\\u00").append(Character.forDigit(c >> 4, 16)).append(Character.forDigit(c & 15, 16));
            } else {
                quoted.append(c);
            }
        }
        return quoted.append('"').toString();
    }

    byte[] encode() {
        return json.append('}').toString().getBytes(StandardCharsets.UTF_8);
    }
}
