package safety;

import java.util.ArrayList;
import java.util.Collections;
import java.util.HashSet;
import java.util.concurrent.Callable;
import java.util.concurrent.FutureTask;

/** Constructors whose {@code super(…)} throws, where only the JDK's code catches that. */
final class Constructors {
    static class Base {
        Base() {
            throw new IllegalStateException();
        }
    }

    static final class OnTraced extends Base {}

    static final class OnLibrary extends ArrayList<Object> {
        OnLibrary() {
            super(-1);
        }
    }

    static final class CalledBack extends HashSet<Object> {
        CalledBack() {
            super(Collections.singleton(1));
        }

        @Override
        public boolean add(Object item) {
            return super.add(item);
        }
    }

    static int all() {
        return swallow(OnTraced::new) + after() + swallow(OnLibrary::new) + after() + swallow(CalledBack::new);
    }

    private static int swallow(Callable<Object> constructor) {
        new FutureTask<>(constructor).run();
        return after();
    }

    private static int after() {
        return 1;
    }
}
