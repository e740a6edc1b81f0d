package workloads;

import java.util.ArrayList;
import java.util.List;

/** Objects with known numbers and lives. */
final class Heap {
    private static final List<Order> KEPT = new ArrayList<>();

    static class Order {
        final long total;

        Order(long price, double rate, int[] items, boolean isUrgent) {
            total = (long) (price * rate) + items.length + (isUrgent ? 1 : 0);
        }
    }

    static final class Rush extends Order {
        Rush(int count) {
            super(5, 2.0, new int[count], true);
        }
    }

    static int keep(int amount) {
        int sum = 0;
        for (int i = 0; i < amount; i++) {
            KEPT.add(new Order(i, i % 2 == 0 ? 1.0 : 2.0, new int[2], false));
            sum += new Rush(3).total + new String[2][3].length + KEPT.get(i).total;
        }
        return sum;
    }

    static int collect(int kept) {
        KEPT.subList(kept, KEPT.size()).clear();
        System.gc();
        return KEPT.size();
    }
}
