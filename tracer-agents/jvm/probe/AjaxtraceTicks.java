package java.lang;

import java.lang.invoke.MethodHandle;
import java.lang.reflect.Array;

/**
 * Reads the cycle counter through a critical downcall, on Java 22 and later.
 *
 * <p>It is in this package so that it belongs to {@code java.base}. From anywhere else, making a
 * downcall prints a warning or is refused. The agent adds its version to the name.
 */
public final class AjaxtraceTicks {
    private static long address;

    private AjaxtraceTicks() {}

    /** Names the agent's function that reads the counter. Only the first call counts. */
    public static synchronized void link(long function) {
        address = address == 0 ? function : address;
    }

    public static long read() throws Throwable {
        return (long) Downcall.HANDLE.invokeExact();
    }

    /** The JIT compiler inlines a handle only if it is a constant. */
    private static final class Downcall {
        static final MethodHandle HANDLE;

        static {
            try {
                HANDLE = make();
            } catch (ReflectiveOperationException e) {
                throw new LinkageError("no foreign function interface", e);
            }
        }

        private static Class<?> foreign(String name) throws ClassNotFoundException {
            return Class.forName("java.lang.foreign." + name);
        }

        /** By reflection, as this is compiled for Java 8. */
        private static MethodHandle make() throws ReflectiveOperationException {
            Class<?> segment = foreign("MemorySegment");
            Class<?> layout = foreign("MemoryLayout");
            Class<?> descriptor = foreign("FunctionDescriptor");
            Class<?> option = foreign("Linker$Option");
            Class<?> linker = foreign("Linker");

            Object function = segment.getMethod("ofAddress", long.class).invoke(null, address);
            Object result = foreign("ValueLayout").getField("JAVA_LONG").get(null);
            Object none = Array.newInstance(layout, 0);
            Object shape = descriptor.getMethod("of", layout, none.getClass()).invoke(null, result, none);
            Object options = Array.newInstance(option, 1);
            Array.set(options, 0, option.getMethod("critical", boolean.class).invoke(null, false));
            return (MethodHandle) linker
                    .getMethod("downcallHandle", segment, descriptor, options.getClass())
                    .invoke(linker.getMethod("nativeLinker").invoke(null), function, shape, options);
        }
    }
}
