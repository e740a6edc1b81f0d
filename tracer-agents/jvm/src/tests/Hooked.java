package java.ajaxtrace;

import java.util.List;

/** An integration that uses all that a hook can do, and writes down what it sees. */
@Integration
final class Hooked {
    private static final String SHAPE = "shapes/Shapes$Shape";
    private static final String LABEL = "shapes/Shapes$Label";
    private static final StringBuffer LOG = new StringBuffer();

    Hooked(Integrations all) {
        List<Hook> hooks = all.library("Shapes", SHAPE, "shapes").newVariant();
        hooks.add(logging("sides", "+" + SHAPE, "sides", null).seesResult());
        hooks.add(logging("new", LABEL, "<init>", "new").sees(1, 2).replaces(2));
        hooks.add(logging("measure", LABEL, "measure", "longer").sees(0, 2, 3).seesResult().replaces(4));
        hooks.add(logging("encode", LABEL, "encode", 5).evenIfStatic().sees(0).replaces(1));
        all.library("Labels", LABEL, "labels").newVariant().add(logging("outer", LABEL, "measure", null));

        all.library("Solids", SHAPE, "solids").newVariant()
                .add(logging("unfit", "+" + SHAPE, "sides", null).also("+" + SHAPE, "faces", "("));
        all.library("Widths", SHAPE, "widths").newVariant().add(logging("unfit", LABEL, "measure", 1L).replaces(0));
        all.library("Absent", "shapes/Absent", "nothing").newVariant().add(logging("unfit", "+shapes/Absent", "sides", null));
    }

    private static Hook logging(final String name, String owner, String method, final Object offered) {
        return new Hook.Passive("calls", owner, method, "(") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) {
                LOG.append(name + "(" + text(self) + ", " + text(first) + ", " + text(second) + ") ");
                return new Replacement(offered) {
                    @Override
                    public void exit(Object result, boolean threw) {
                        LOG.append((threw ? "threw" : text(result)) + "\n");
                    }
                };
            }
        };
    }

    private static String text(Object value) {
        boolean isPlain = value == null || value instanceof Number || value instanceof String;
        return isPlain ? String.valueOf(value) : value.getClass().getSimpleName();
    }

    static String log() {
        return LOG.toString();
    }

    /** Returns the tags that are recorded. The call goes on once within a flow, and once outside any. */
    static String suspendTwice() throws Exception {
        Track track = new Track(new Records(Records.CALIBRATION, 0), true);
        Path root = track.openRoot(1);
        Path call = track.enter(root, 2);
        long token = track.suspend(call);
        Probe.exit(call);
        boolean keepsToken = track.suspend(track.resume(2, token)) == token && track.suspend(call) == 0;
        Probe.exit(root);
        Probe.exit(track.resume(2, token));

        long[] words = (long[]) new Getter("words").get(track.records);
        StringBuilder tags = new StringBuilder();
        for (int at = 0; words[at] != 0; at++) {
            long tag = words[at] >>> Wire.TIME_BITS + Wire.OPERAND_BITS;
            boolean hasToken = tag == Wire.TAG_SUSPEND || tag == Wire.TAG_RESUME;
            tags.append(hasToken && words[++at] != token ? "wrong" : tag).append(' ');
        }
        return tags.toString() + (keepsToken && track.top == null);
    }
}
