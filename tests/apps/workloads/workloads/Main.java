package workloads;

import java.io.BufferedReader;
import java.io.InputStreamReader;

/** Runs the method of {@link Jobs} that each line names, with a number, and prints the result. */
public final class Main {
    public static void main(String[] arguments) throws Exception {
        Class.forName("workloads.Jobs");
        System.out.println("ready");
        BufferedReader lines = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = lines.readLine()) != null; ) {
            String[] words = (line + " 0").split(" ");
            int amount = Integer.parseInt(words[1]);
            System.out.println("done " + Jobs.class.getMethod(words[0], int.class).invoke(null, amount));
        }
    }
}
