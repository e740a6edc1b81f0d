package java.ajaxtrace;

import java.nio.charset.StandardCharsets;
import java.util.List;

/**
 * Kafka's client. No key or value is read.
 *
 * <p>A record is processed from when a poll's iterator gives it out, until that is asked for another.
 * Both ends tell its place in its topic, as many records may carry one {@code traceparent}.
 */
@Integration(packages = "org.apache.kafka.")
final class Kafka {
    private static final String SENT = "records that it sends to Kafka";
    private static final String TAKEN = "records that it takes from Kafka";
    private static final String PRODUCER = "org/apache/kafka/clients/producer/";
    private static final String CONSUMER = "org/apache/kafka/clients/consumer/";
    private static final String COMMON = "org/apache/kafka/common/";
    private static final String CALLBACKS = PRODUCER + "KafkaProducer$*Callback*";
    private static final String ITERATOR = CONSUMER + "ConsumerRecords$ConcatenatedIterable$1";

    /** By the producer's own callback. */
    private final Identities<Send> sends = new Identities<>("some " + SENT, Budget.limit() / 32);

    /** A library may go through a poll's records twice. */
    private final Identities<Cause> taken = new Identities<Cause>(TAKEN, Budget.limit() / 32) {
        @Override
        boolean isStale(Cause message, boolean isFull) {
            return isFull;
        }
    };

    private final Exchanges exchanges;
    private final Outgoing outgoing;
    private final Type iterator = new Type(ITERATOR);
    private final Type refusal = new Type(PRODUCER + "KafkaProducer$FutureFailure");
    private final Getter topic = new Getter("topic");
    private final Getter partition = new Getter("partition");
    private final Getter offset = new Getter("offset");
    private final Getter headers = new Getter("headers");
    private final Getter lastHeader = new Getter("lastHeader").taking(String.class);
    private final Getter value = new Getter("value");

    /** It lasts until the broker has the record. */
    private final class Send implements Hook.Scope {
        final Cause caller;
        private final Track track;
        private final Hook.Scope outer;
        private Outgoing.Attempt attempt;

        Send(Track track, Object record) throws Exception {
            this.track = track;
            caller = track.cause();
            attempt = outgoing.new Attempt(Wire.PROTOCOL_MESSAGE, caller.token, false, 0,
                    "send", "kafka:", (String) topic.get(record), header(record, Outgoing.TRACEPARENT));
            attempt.state = header(record, Outgoing.TRACESTATE);
            attempt.connected((Ends) null);
            outer = track.sending;
            track.sending = this;
        }

        @Override
        public void exit(Object result, boolean threw) {
            track.sending = outer;
            if (threw || refusal.has(result)) {
                end(true, 0);
            }
        }

        synchronized void end(boolean failed, int place) {
            if (attempt != null && place != 0) {
                attempt.hasStream(place);
            }
            if (attempt != null) {
                attempt.completed(failed);
            }
            attempt = null;
        }
    }

    Kafka(Integrations all) {
        exchanges = all.exchanges;
        outgoing = all.outgoing;
        addProducer(all.library("Kafka's client", PRODUCER + "KafkaProducer", SENT).newVariant());
        addConsumer(all.library("Kafka's client", CONSUMER + "KafkaConsumer", TAKEN).newVariant());
    }

    private void addProducer(List<Hook> hooks) {
        // By now the interceptors have added their headers.
        hooks.add(reading(PRODUCER + "ProducerRecord", new Hook.Passive(SENT, PRODUCER + "KafkaProducer", "doSend", "(") {
            @Override
            Scope enter(Track track, Object self, Object record, Object second) throws Exception {
                return Tasks.isInFlow(track) && record != null ? new Send(track, record) : null;
            }
        }));
        hooks.add(new Hook.Passive(SENT, CALLBACKS, "<init>", "(") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) {
                final Send send = Sending.on(track, Send.class);
                return send == null ? null : new Scope() {
                    @Override
                    public void exit(Object made, boolean threw) {
                        sends.put(made, send);
                    }
                };
            }
        });
        hooks.add(new Hook.Passive(SENT, CALLBACKS, "onCompletion", "(") {
            @Override
            Scope enter(Track track, Object self, Object written, Object failure) throws Exception {
                Send send = sends.remove(self);
                if (send != null) {
                    send.end(failure != null, failure != null ? 0 : placeOf(written));
                }
                return Tasks.takeUp(Session.existingTrack(), send == null ? Cause.NOBODY : send.caller);
            }
        }.reads(PRODUCER + "RecordMetadata", partition, offset));
        hooks.add(Outgoing.waiting(SENT, PRODUCER + "internals/FutureRecordMetadata", "get"));
    }

    private void addConsumer(List<Hook> hooks) {
        // Another thread, such as an event loop, may go on to other work with a record in hand.
        hooks.add(new Hook(TAKEN, CONSUMER + "ConsumerRecords", "<init>", "(") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) {
                track.pollsRecords = true;
                return null;
            }
        });
        hooks.add(new Hook.Passive(TAKEN, ITERATOR, "makeNext", "()") {
            @Override
            Scope enter(Track track, Object self, Object first, Object second) {
                putDown(track);
                return null;
            }
        }.also(CONSUMER + "KafkaConsumer", "poll|close", "("));
        hooks.add(reading(CONSUMER + "ConsumerRecord", new Hook.Passive(TAKEN, COMMON + "utils/AbstractIterator", "next", "()") {
            @Override
            Scope enter(final Track track, Object self, Object first, Object second) {
                return track == null || !track.pollsRecords || !iterator.has(self) ? null : new Scope() {
                    @Override
                    public void exit(Object record, boolean threw) throws Exception {
                        if (record != null && track.live) {
                            takeUp(track, record);
                        }
                    }
                };
            }
        }.or(COMMON + "utils/internals/AbstractIterator", "next", "()")).reads(CONSUMER + "ConsumerRecord", partition, offset));
    }

    private Hook reading(String record, Hook hook) {
        return hook.reads(record, topic, headers).reads(COMMON + "header/Headers", lastHeader).reads(COMMON + "header/Header", value);
    }

    private void takeUp(Track track, Object record) throws Exception {
        putDown(track);
        Cause known = taken.get(record);
        if (known != null) {
            track.record = track.takeUp(new Cause(known.token, new Life(null)));
            return;
        }
        String traceparent = header(record, Outgoing.TRACEPARENT);
        track.record = exchanges.process(track, (String) topic.get(record), traceparent, header(record, Outgoing.TRACESTATE));
        if (track.record != null) {
            taken.put(record, track.record.message);
            Notes.stream(track.records, Clock.now(), track.record.message.token, placeOf(record));
        }
    }

    /** What calls that are still running do next is not known to be that record's. */
    private static void putDown(Track track) {
        Path root = track == null ? null : track.record;
        if (root != null && track.isRunning(root)) {
            track.endAbove(root.depth, Wire.TAG_LEFT_OPEN);
            root.exit(null, false);
        }
        if (root != null) {
            track.record = null;
        }
    }

    private String header(Object record, String name) throws Exception {
        byte[] text = (byte[]) value.get(lastHeader.get(headers.get(record), name));
        return text == null ? null : new String(text, StandardCharsets.US_ASCII);
    }

    /** It is 0 if the producer does not wait to hear the offset. */
    private int placeOf(Object record) throws Exception {
        long at = record == null ? -1 : (Long) offset.get(record);
        return at < 0 ? 0 : (int) Math.floorMod(at + 1_000_003L * (Integer) partition.get(record), (long) Integer.MAX_VALUE) + 1;
    }
}
