package java.ajaxtrace;

import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.util.Objects;

/** Runs each public method of the test classes, on an instance of its own. */
public final class Tests {
    private static final Class<?>[] CLASSES = {GoldenTest.class, RecordsTest.class, TrackTest.class};

    private Tests() {}

    public static void main(String[] arguments) throws ReflectiveOperationException {
        int failures = 0;
        for (Class<?> tests : CLASSES) {
            for (Method test : tests.getDeclaredMethods()) {
                if (Modifier.isPublic(test.getModifiers()) && !passes(test)) {
                    failures++;
                }
            }
        }
        System.exit(Math.min(failures, 1));
    }

    private static boolean passes(Method test) throws ReflectiveOperationException {
        StandIns.now = 1000;
        StandIns.BATCHES.clear();
        Budget.reset(Integer.MAX_VALUE);
        System.out.print("test " + test.getDeclaringClass().getSimpleName() + "." + test.getName() + " ... ");
        try {
            test.invoke(test.getDeclaringClass().getDeclaredConstructor().newInstance());
            System.out.println("ok");
            return true;
        } catch (InvocationTargetException e) {
            System.out.println("FAILED");
            e.getCause().printStackTrace(System.out);
            return false;
        }
    }

    static void assertEquals(Object expected, Object found) {
        if (!Objects.equals(expected, found)) {
            throw new AssertionError("expected " + expected + "\nbut found " + found);
        }
    }
}
