package shop;

import static org.junit.Assert.assertEquals;

import org.junit.Test;

public class CartTest {
    @Test
    public void addsUp() {
        assertEquals(30, Cart.total(10, 3));
        System.out.println("total " + Cart.total(10, 3));
    }
}
