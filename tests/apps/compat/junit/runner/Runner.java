package runner;

import java.io.PrintWriter;
import java.util.Collections;
import java.util.jar.JarEntry;
import java.util.jar.JarFile;
import org.junit.platform.engine.TestExecutionResult;
import org.junit.platform.engine.discovery.DiscoverySelectors;
import org.junit.platform.launcher.Launcher;
import org.junit.platform.launcher.TestExecutionListener;
import org.junit.platform.launcher.TestIdentifier;
import org.junit.platform.launcher.core.LauncherDiscoveryRequestBuilder;
import org.junit.platform.launcher.core.LauncherFactory;

/** Runs those test classes of a jar that match a pattern, and writes a line for each verdict. */
public final class Runner {
    public static void main(String[] arguments) throws Exception {
        Launcher launcher = LauncherFactory.create();
        try (JarFile jar = new JarFile(arguments[0]); PrintWriter out = new PrintWriter("verdicts", "UTF-8")) {
            for (JarEntry entry : Collections.list(jar.entries())) {
                String name = entry.getName().replace('/', '.').replaceFirst("\\.class$", "");
                if (name.endsWith("Test") && !name.contains("$") && name.matches(arguments[1])) {
                    runClass(launcher, name, out);
                }
            }
        }
        // Some tests leave threads behind.
        System.exit(0);
    }

    static void runClass(Launcher launcher, String name, PrintWriter out) {
        TestExecutionListener listener = new TestExecutionListener() {
            @Override
            public void executionFinished(TestIdentifier test, TestExecutionResult result) {
                String cause = result.getThrowable().map(it -> it.getClass().getName()).orElse("");
                out.println(result.getStatus() + " " + cause + "\t" + test.getUniqueId().replaceAll("\\s", " "));
            }
        };
        try {
            launcher.execute(
                    LauncherDiscoveryRequestBuilder.request().selectors(DiscoverySelectors.selectClass(name)).build(),
                    listener);
        } catch (RuntimeException notRun) {
            out.println("NOT RUN\t" + name);
        }
    }
}
