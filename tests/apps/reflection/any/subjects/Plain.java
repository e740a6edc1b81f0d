package subjects;

import java.io.IOException;
import java.io.Serializable;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.List;
import java.util.function.Supplier;

/** One of each thing that a class file of Java 8 tells reflection. */
@Note("class")
public class Plain<@Typed T extends @Typed Comparable<T>> implements @Typed Serializable {
    public interface Repository {
        List<String> byName(String name, int limit);

        default List<String> first(String name) {
            return byName(name, 1);
        }
    }

    public enum Size {
        SMALL(1) {
            @Override
            int times(int factor) {
                return factor;
            }
        };

        Size(int weight) {}

        abstract int times(int factor);
    }

    public class Inner {
        Inner(@Note final String größe) {}
    }

    /** It has hooks, and is not selected. */
    public abstract static class Hooked implements Statement {
        @Override
        public boolean execute(String sql) throws SQLException {
            return sql.isEmpty();
        }
    }

    /** It looks as if it might have hooks, and gets none. */
    public abstract static class NotHookedStatement implements Statement {
        public void tune(int level) throws SQLException {}
    }

    @Note("field")
    @Deprecated
    protected transient volatile List<@Typed T> items;

    public Plain(@Note("first") T first, int... others) {}

    public static String find(@Note String customer, final long limit) {
        return customer + limit;
    }

    public static String find(int id) {
        return "" + id;
    }

    native void flush(boolean hard);

    @Note(sizes = 3)
    public synchronized <E extends IOException> @Typed Object shapes(@Typed Plain<T> this, E[] errors) throws @Typed E {
        class Local {
            Local(int seed) {}
        }
        try {
            Supplier<Object> later = () -> new Local(errors.length);
            return new Object() {
                @Override
                public boolean equals(Object other) {
                    return later.get() == other;
                }
            };
        } catch (Throwable any) {
            throw errors[0];
        }
    }
}
