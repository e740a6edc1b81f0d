package java.ajaxtrace;

import static java.ajaxtrace.StandIns.BATCHES;
import static java.ajaxtrace.StandIns.take;
import static java.ajaxtrace.Tests.assertEquals;
import static java.util.Arrays.asList;

import java.ajaxtrace.StandIns.Batch;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.stream.Collectors;

final class RecordsTest {
    private Records records = new Records(3, 77);

    /** Each batch fits, holds whole records, and counts on from the one before. */
    private static void assertBatchesAddUp() {
        int sent = 0;
        for (Batch batch : BATCHES) {
            assertEquals(
                    asList(3, 77, sent, StandIns.describe(batch.words).size(), true),
                    asList(batch.track, batch.tid, batch.first, batch.records, batch.words.length <= Wire.MAX_WORDS));
            sent += batch.records;
        }
    }

    private static List<Integer> sizes() {
        return BATCHES.stream().map(batch -> batch.words.length).collect(Collectors.toList());
    }

    private void enter(int times) {
        for (int time = 0; time < times; time++) {
            records.enter(7, 0);
        }
    }

    private void writeLongestNote() {
        String text = String.join("", Collections.nCopies(5000, "€"));
        Notes.served(records, 0, 1, 0, false, false, Ends.of(text, 1, text, 2), text, text, text, text);
    }

    private void leaveNoBudget() {
        Budget.reset(0);
        records = new Records(3, 77);
    }

    public void aFlushSendsWhatIsNewAndAnEmptyBatchOnlyWhenAsked() {
        enter(2);
        assertEquals(0, BATCHES.size());
        records.flush(50, false);
        records.flush(60, false);
        enter(1);
        records.flush(70, false);
        records.flush(80, true);
        assertEquals(asList(2, 1, 0), sizes());
        assertEquals(asList(50L, 70L, 80L), BATCHES.stream().map(it -> it.completeUntil).collect(Collectors.toList()));
        assertBatchesAddUp();
    }

    public void aFullBufferIsSentAndGrowsUpToABatch() {
        enter(128 + 512 + 2 * Wire.MAX_WORDS + 1);
        assertEquals(asList(128, 512, Wire.MAX_WORDS, Wire.MAX_WORDS), sizes());
        // The record that did not fit has its time already.
        BATCHES.forEach(batch -> assertEquals(0L, batch.completeUntil));
        assertBatchesAddUp();
    }

    public void withoutABudgetTheBufferStaysSmallAlsoAfterALongNote() {
        leaveNoBudget();
        writeLongestNote();
        assertEquals(asList("note"), StandIns.describe(BATCHES.get(0).words));
        enter(49);
        assertEquals(asList(24, 24), sizes().subList(1, sizes().size()));
        assertBatchesAddUp();
    }

    public void aReleasedBufferGoesBackToTheBudget() {
        Budget.reset(8 * 8 * 128);
        records = new Records(3, 77);
        assertEquals(false, Budget.BUFFERS.take(8 * 128));
        records.release();
        assertEquals(true, Budget.BUFFERS.take(8 * 128));
    }

    public void noRecordIsSplitOrLostWhereverABufferEnds() {
        List<String> expected = new ArrayList<>();
        for (int n = 1; n <= 3 * Wire.MAX_WORDS; n++) {
            records.counted(n, 1, 2, 1, 30);
            records.handOff(n, 0);
            expected.addAll(asList("counted " + n + " level 1: 2 calls, 1 threw, 30 ns", "hand off " + n));
            if (n % 700 == 0) {
                writeLongestNote();
                expected.add("note");
            }
        }
        assertBatchesAddUp();
        assertEquals(expected, take(records));
    }

    public void anotherThreadMayFlushWhileTheOwnerWrites() throws InterruptedException {
        int count = 300_000;
        Thread owner = new Thread(() -> {
            for (int n = 0; n < count; n++) {
                records.handOff(n, 0);
            }
        });
        owner.start();
        while (owner.isAlive()) {
            records.flush(0, false);
            Thread.yield();
        }
        assertBatchesAddUp();
        List<String> found = take(records);
        assertEquals(count, found.size());
        for (int n = 0; n < count; n++) {
            assertEquals("hand off " + n, found.get(n));
        }
    }

    public void theCalibrationsRecordsGoNowhere() {
        records = new Records(Records.CALIBRATION, 77);
        enter(1000);
        records.flush(0, true);
        assertEquals(0, BATCHES.size());
    }
}
