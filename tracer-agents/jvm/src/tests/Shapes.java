package shapes;

/** The library that {@code Hooked.java} hooks, and a program that uses it. */
public final class Shapes {
    public interface Shape {
        int sides();
    }

    static class Square implements Shape {
        public int sides() {
            return 4;
        }
    }

    /** It loads after the attach. */
    static final class Cube extends Square {
        public int sides() {
            return 12;
        }
    }

    static final class Coin {
        public int sides() {
            return 2;
        }
    }

    static final class Label {
        final String text;

        Label(long width, float scale, String text) {
            this.text = text;
        }

        long measure(long width, String font, double scale, boolean bold, CharSequence suffix) {
            for (int i = 0; i < 2; i++) {
                width += suffix.length();
            }
            return width;
        }

        static byte[] encode(int count, String text) {
            if (count < 0) {
                throw new IllegalArgumentException();
            }
            return text.getBytes();
        }
    }

    static String before() {
        return new Square().sides() + new Label(0, 0, "").text;
    }

    static String after() {
        Label label = new Label(1, 0.5f, "old");
        String results = new Square().sides() + " " + new Cube().sides() + " " + new Coin().sides() + " " + label.text
                + " " + label.measure(1L << 40, "serif", 1.5, true, "x") + " " + Label.encode(7, "kept").length;
        try {
            return results + Label.encode(-1, "");
        } catch (IllegalArgumentException e) {
            return results;
        }
    }
}
