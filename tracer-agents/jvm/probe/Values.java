package java.ajaxtrace;

import java.math.BigDecimal;
import java.math.BigInteger;
import java.util.UUID;

/** What {@code --values} records. Only the JDK's own final classes are asked for their text. */
final class Values {
    private Values() {}

    /** Whether the thread is in or beneath a call whose arguments are recorded. */
    static boolean areWanted(Track track) {
        Path call = track == null ? null : track.top;
        while (call != null && !call.hasValues) {
            call = call.parent;
        }
        return call != null;
    }

    /** A number, a boolean or a short string. Anything else is null. */
    static Object plain(Object value) {
        Class<?> type = value == null ? null : value.getClass();
        boolean isNumber = type == Integer.class || type == Long.class || type == Double.class || type == Float.class
                || type == Short.class || type == Byte.class || type == BigDecimal.class || type == BigInteger.class;
        Object plain = isNumber || type == Boolean.class || type == String.class ? value
                : type == Character.class || type == UUID.class ? value.toString()
                : value instanceof Enum ? ((Enum<?>) value).name() : null;
        return plain == null || plain.toString().length() > Wire.MAX_VALUE ? null : plain;
    }

    /** Gives the innermost call its next value. */
    static void add(Path call, Object value) {
        Object plain = plain(value);
        call.track.unmuteAll();
        Notes.valued(call.track.records, Clock.now(), 0, plain instanceof String, plain == null ? null : plain.toString());
    }
}
