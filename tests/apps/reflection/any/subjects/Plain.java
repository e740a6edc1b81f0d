package subjects;

import java.io.IOException;
import java.io.Serializable;
import java.lang.annotation.ElementType;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.List;
import java.util.function.Supplier;

/** One of each thing that a class file of Java 8 tells reflection. */
@Plain.Note("class")
public class Plain<@Plain.Typed T extends @Plain.Typed Comparable<T>> implements @Plain.Typed Serializable {
    @Retention(RetentionPolicy.RUNTIME)
    public @interface Note {
        String value() default "none";

        long[] sizes() default {1, 1L << 40};
    }

    @Retention(RetentionPolicy.RUNTIME)
    @Target({ElementType.TYPE_USE, ElementType.TYPE_PARAMETER})
    public @interface Typed {}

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
