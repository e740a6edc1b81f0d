package subjects;

import java.io.Serializable;
import java.lang.annotation.ElementType;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;
import java.util.List;

/** What later class files add: nests, records and permitted subclasses. */
public sealed interface Shape {
    @Retention(RetentionPolicy.RUNTIME)
    @interface Unit {
        String value();
    }

    @Retention(RetentionPolicy.RUNTIME)
    @Target(ElementType.TYPE_USE)
    @interface Checked {
        int value();
    }

    record Circle(@Unit("mm") double radius) implements Shape, Serializable {
        public Circle {
            radius = Math.abs(radius);
        }
    }

    record Polygon<T>(@Unit("mm") @Checked(1) List<@Checked(2) T> corners, @Checked(3) String name) implements Shape {}

    default String describe(String prefix) {
        return prefix + this;
    }
}
