# The USDT probe `ajaxtrace:batch` as a whole library: a function that takes a batch and its length.
# It needs no relocation, so the agent maps the file as it is. See also `usdt.rs`.

    .text
fire:
    nop
    ret

    .section .note.stapsdt, "", "note"
    .balign 4
    .4byte 2f-1f, 4f-3f, 3
1:  .asciz "stapsdt"
2:  .balign 4
3:  .8byte fire, 0, 0
    .asciz "ajaxtrace", "batch", "8@%rdi 8@%rsi"
4:  .balign 4

    .section .note.GNU-stack, "", @progbits
