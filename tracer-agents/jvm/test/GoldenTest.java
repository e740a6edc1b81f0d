package java.ajaxtrace;

import static java.ajaxtrace.Tests.assertEquals;

import java.lang.reflect.Method;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Collectors;

final class GoldenTest {
    private static final long TIME = 0x77123456789aL;
    private static final int TRACK = 3;

    private final Records records = new Records(TRACK, 77);
    private final Map<String, Method> notes = new HashMap<>();

    public void everyGoldenRecordThatJavaHasIsWrittenAsItsWords() throws Exception {
        for (Method note : Notes.class.getDeclaredMethods()) {
            notes.put(note.getName(), note);
        }
        Set<String> unwritten = new HashSet<>(notes.keySet());
        for (String line : Files.readAllLines(Paths.get("tracer-common/tests/golden.txt"))) {
            if (line.isEmpty() || line.startsWith("#")) {
                continue;
            }
            String record = line.split(" -> ")[0];
            String[] parts = record.split(" ");
            String name = Character.toLowerCase(parts[0].charAt(0)) + parts[0].substring(1);
            List<Object> fields = new ArrayList<>();
            for (int i = 1; i < parts.length; i++) {
                fields.add(parse(parts[i].split("=", 2)[1]));
            }
            if (write(name, fields)) {
                String words = Arrays.stream(StandIns.takeWords(records))
                        .mapToObj(Long::toHexString)
                        .collect(Collectors.joining(" "));
                assertEquals(line, record + " -> " + words);
                unwritten.remove(name);
            }
        }
        assertEquals(new HashSet<>(), unwritten);
    }

    private static Object parse(String value) {
        if (value.startsWith("#")) {
            long token = Long.parseLong(value.substring(1));
            return token == 0 ? 0 : (long) TRACK << 32 | token;
        } else if (value.startsWith("\"")) {
            return value.substring(1, value.length() - 1);
        } else if (value.contains(">")) {
            String[] ends = value.split(">|:(?=\\d+(>|$))");
            return Ends.of(ends[0], Integer.valueOf(ends[1]), ends[2], Integer.valueOf(ends[3]));
        } else if (value.matches("true|false")) {
            return Boolean.valueOf(value);
        }
        return value.matches("\\d+") ? Long.valueOf(value) : null;
    }

    /** Returns whether Java has such a record. */
    private boolean write(String name, List<Object> fields) throws Exception {
        long[] n = fields.stream().mapToLong(field -> field instanceof Long ? (Long) field : 0).toArray();
        switch (name) {
            case "enter":
                records.enter((int) n[0], TIME);
                return true;
            case "return":
                records.exit(Wire.TAG_RETURN, TIME);
                return true;
            case "throw":
                records.exit(Wire.TAG_THROW, TIME);
                return true;
            case "leftOpen":
                records.exit(Wire.TAG_LEFT_OPEN, TIME);
                return true;
            case "counted":
                records.counted((int) n[0], (int) n[1], n[3], (int) n[2], n[4]);
                return true;
            case "bind":
            case "handOff":
            case "takeUp":
            case "suspend":
                Records.class.getDeclaredMethod(name, long.class, long.class).invoke(records, n[0], TIME);
                return true;
            case "resume":
                records.resume((int) n[0], n[1], TIME);
                return true;
            default:
                if (notes.containsKey(name)) {
                    fields.addAll(0, Arrays.asList(records, TIME));
                    notes.get(name).invoke(null, fields.toArray());
                }
                return notes.containsKey(name);
        }
    }
}
