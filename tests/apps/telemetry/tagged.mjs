function tagged() {}

tagged();
