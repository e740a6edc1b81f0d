package java.ajaxtrace;

import java.nio.charset.StandardCharsets;

/** The JSON of a {@code NOTE} record, for what is too rare to have a record of its own. */
final class Note {
    private final StringBuilder json = new StringBuilder(160);

    Note(String type, long id) {
        json.append("{\"type\":\"").append(type).append("\",\"id\":").append(id);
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
