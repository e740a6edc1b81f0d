package subjects;

import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;

@Retention(RetentionPolicy.RUNTIME)
public @interface Note {
    String value() default "none";

    long[] sizes() default {1, 1L << 40};
}
