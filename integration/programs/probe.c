/* Calls the functions of frames32.S or frames64.S, and prints how often libgcc found the way back to main from them. */
#include <stdio.h>
#include <unwind.h>

void early_return(int), conditional_pop(int), push_in_the_middle(int), realigned(int), subroutine(int), jump_table(int);

static void *caller_of_main;
static int probes, found;

static _Unwind_Reason_Code visit(struct _Unwind_Context *frame, void *depth) {
    if (_Unwind_GetIP(frame) != ((_Unwind_Word)caller_of_main & ~(_Unwind_Word)1)) {
        return ++*(int *)depth < 9 ? _URC_NO_REASON : _URC_END_OF_STACK;
    }
    found++;
    return _URC_END_OF_STACK;
}

void probe(void) {
    int depth = 0;
    probes++;
    _Unwind_Backtrace(visit, &depth);
}

int main(void) {
    void (*const all[])(int) = {early_return, conditional_pop, push_in_the_middle, realigned, subroutine, jump_table};
    caller_of_main = __builtin_return_address(0);
    for (int call = 0; call < 12; call++) all[call / 2](call % 2);
    printf("%d of %d backtraces reached main\n", found, probes);
    return 0;
}
