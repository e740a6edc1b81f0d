package shop;

public final class Cart {
    public static int total(int cents, int count) {
        return cents * count;
    }
}
