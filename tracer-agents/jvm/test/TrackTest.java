package java.ajaxtrace;

import static java.ajaxtrace.Tests.assertEquals;
import static java.util.Arrays.asList;

import java.lang.reflect.Constructor;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import java.util.Set;

/** Muting, on a thread that is within its root call. */
final class TrackTest {
    private static final int ROOT = 1;
    private static final int OUTER = 2;
    private static final int INNER = 3;

    private Track track;
    private Path root;
    private int calls;

    TrackTest() {
        begin(true);
    }

    private void begin(boolean mayMute) {
        track = new Track(new Records(3, 77), mayMute);
        root = track.openRoot(ROOT);
    }

    /** {@code nanos} is its own time. */
    private void call(int function, long nanos, Runnable body) {
        Path path = track.enter(track.top, function);
        calls++;
        StandIns.now += nanos;
        body.run();
        track.exit(path, Wire.TAG_RETURN);
    }

    private void call(int function, long nanos) {
        call(function, nanos, () -> {});
    }

    /** Returns the records of so many calls. */
    private List<String> repeat(int times, Runnable call) {
        StandIns.take(track.records);
        for (int time = 0; time < times; time++) {
            call.run();
        }
        return StandIns.take(track.records);
    }

    private List<String> end() {
        track.exit(root, Wire.TAG_RETURN);
        return StandIns.take(track.records);
    }

    private static List<String> timed(int times, int function) {
        List<String> records = new ArrayList<>();
        for (int time = 0; time < times; time++) {
            records.addAll(asList("enter " + function, "return"));
        }
        return records;
    }

    public void after100ShortCallsTheNextAreCountedWithTheirThrowsAndTheirMeanTime() {
        assertEquals(timed(100, OUTER), repeat(1000, () -> call(OUTER, 40)));
        track.exit(track.enter(root, OUTER), Wire.TAG_THROW);
        assertEquals(asList("counted 2 level 0: 901 calls, 1 threw, 36040 ns", "return"), end());
    }

    public void nothingIsMutedAt10MicrosecondsOrWithMutingOff() {
        assertEquals(timed(300, OUTER), repeat(300, () -> call(OUTER, 10_000)));
        begin(false);
        assertEquals(timed(300, OUTER), repeat(300, () -> call(OUTER, 1)));
    }

    public void oneMutedCallIn100IsCheckedAndASlowOneEndsTheMutingWithItsTimeKept() {
        repeat(100, () -> call(OUTER, 40));
        List<String> expected = timed(3, OUTER);
        expected.add(0, "counted 2 level 0: 100 calls, 0 threw, " + (99 * 40 + 50_000) + " ns");
        assertEquals(expected, repeat(103, () -> call(OUTER, 50_000)));
    }

    public void aFunctionIsMutedOnOnePathAndNotOnAnother() {
        repeat(100, () -> call(INNER, 40));
        assertEquals(
                asList("enter 2", "enter 3", "return", "return"), repeat(1, () -> call(OUTER, 0, () -> call(INNER, 40))));
    }

    public void mutedCallsWithinMutedCallsAreCountedByTheirLevels() {
        repeat(110, () -> call(OUTER, 10, () -> call(INNER, 40)));
        assertEquals(
                asList("counted 2 level 0: 10 calls, 0 threw, 500 ns", "counted 3 level 1: 10 calls, 0 threw, 400 ns", "return"),
                end());
    }

    public void aMutedCallIsTimedOnceANewCalleeOrAHandOffNeedsItForAParent() {
        repeat(102, () -> call(OUTER, 40));
        assertEquals(
                asList("counted 2 level 0: 2 calls, 0 threw, 80 ns", "enter 2", "enter 3", "return", "return"),
                repeat(1, () -> call(OUTER, 40, () -> call(INNER, 1))));
        Path muted = track.enter(root, OUTER);
        long token = track.handOff();
        assertEquals(token, track.handOff());
        track.exit(muted, Wire.TAG_RETURN);
        assertEquals(asList("enter 2", "hand off " + token, "return", "return"), end());
    }

    public void aSyscallWhileCallsAreUnmutedHasNoMutedCallers() throws ReflectiveOperationException {
        ByteBuffer bytes = ByteBuffer.allocate(1024);
        Constructor<Position> position = Position.class.getDeclaredConstructor(ByteBuffer.class);
        position.setAccessible(true);
        track.position = position.newInstance(bytes);
        Set<Integer> levels = new HashSet<>();
        StandIns.onSend = () -> levels.add(bytes.getInt(Wire.POSITION_LEVELS));
        repeat(20_000, () -> {
            call(OUTER, 1);
            call(OUTER, 1, calls > 200 ? track::handOff : () -> {});
        });
        StandIns.onSend = () -> {};
        assertEquals(Collections.singleton(0), levels);
    }

    public void flowsOfTheirOwnAreMutedTooAndTheirCountsStayExact() {
        end();
        Runnable own = () -> {
            Path path = track.enterOwn(OUTER);
            call(INNER, 40);
            track.exit(path, Wire.TAG_RETURN);
            assertEquals(null, track.top);
        };
        assertEquals(100L, repeat(100, own).stream().filter("enter 2"::equals).count());
        assertEquals(asList(), repeat(50, own));
        assertEquals(
                asList(
                        "take up 0",
                        "counted 2 level 0: 50 calls, 0 threw, 2000 ns",
                        "counted 3 level 1: 50 calls, 0 threw, 2000 ns",
                        "return"),
                repeat(1, track::close));
    }

    public void anExitEndsTheCallsThatWereLeftAboveItAsThrown() {
        repeat(100, () -> call(OUTER, 40));
        track.enter(root, OUTER);
        assertEquals(asList("counted 2 level 0: 1 calls, 1 threw, 40 ns", "return"), end());
    }

    public void theEndOfTracingRecordsARunningMutedCallAsOpenAfterItsCount() {
        repeat(105, () -> call(OUTER, 40));
        track.enter(root, OUTER);
        assertEquals(
                asList("counted 2 level 0: 5 calls, 0 threw, 200 ns", "enter 2", "left open", "left open"),
                repeat(1, track::close));
    }

    public void withoutABudgetForPathsEveryCallIsRecorded() {
        Budget.reset(0);
        begin(true);
        assertEquals(timed(300, OUTER), repeat(300, () -> call(OUTER, 1)));
    }

    public void everyCallIsTimedOrCountedInRecursionDeeperThanMutedCallsMayNest() {
        int[] round = {0};
        List<String> records = repeat(1000, () -> descend(1 + round[0]++ % (Wire.MAX_MUTED_LEVELS + 5)));
        records.addAll(end());
        int found = 0;
        for (String record : records) {
            found += record.startsWith("counted") ? Integer.parseInt(record.split(" ")[4]) : record.equals("enter 2") ? 1 : 0;
        }
        assertEquals(calls, found);
        assertEquals(true, records.toString().contains("level " + (Wire.MAX_MUTED_LEVELS - 1) + ":"));
    }

    private void descend(int left) {
        call(OUTER, 1, left > 1 ? () -> descend(left - 1) : () -> {});
    }
}
