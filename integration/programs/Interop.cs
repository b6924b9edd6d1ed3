// Interop.exe WHAT: crosses into native code or makes code, in ways that need a JIT and ways that do not.
using System;
using System.Collections.Generic;
using System.Linq.Expressions;
using System.Reflection.Emit;
using System.Runtime.InteropServices;

class MonoPInvokeCallbackAttribute : Attribute { public MonoPInvokeCallbackAttribute(Type type) {} }

namespace Game
{
    static class Interop
    {
        delegate int Order(IntPtr a, IntPtr b);
        delegate int Absolute(int n);
        [UnmanagedFunctionPointer(CallingConvention.Cdecl)] delegate int MarkedAbsolute(int n);
        struct Pair { public int First; }

        [DllImport("libc.so.6")] static extern void qsort(int[] items, IntPtr count, IntPtr size, Order order);
        [DllImport("libc.so.6")] static extern IntPtr dlsym(IntPtr library, string name);

        static int Unmarked(IntPtr a, IntPtr b) => Marshal.ReadInt32(a) - Marshal.ReadInt32(b);
        [MonoPInvokeCallback(typeof(Order))] static int Marked(IntPtr a, IntPtr b) => Unmarked(a, b);

        static int Least(Order order)
        {
            int[] items = { 9, 7, 8 };
            qsort(items, (IntPtr)3, (IntPtr)4, order);
            return items[0];
        }

        static int Callback() => Least(Unmarked);
        static int Pointer() => Marshal.GetDelegateForFunctionPointer<Absolute>(dlsym(IntPtr.Zero, "abs"))(-7);
        static int Tree() => Expression.Lambda<Func<int>>(Expression.Constant(7)).Compile()();

        static int Emit()
        {
            var method = new DynamicMethod("Seven", typeof(int), Type.EmptyTypes);
            method.GetILGenerator().Emit(OpCodes.Ldc_I4_7);
            method.GetILGenerator().Emit(OpCodes.Ret);
            return ((Func<int>)method.CreateDelegate(typeof(Func<int>)))();
        }

        static int Swallowed()
        {
            try { return Emit(); } catch (ExecutionEngineException) { return 7; }
        }

        static int Harmless()
        {
            IntPtr address = dlsym(IntPtr.Zero, "abs");
            var absolute = (MarkedAbsolute)Marshal.GetDelegateForFunctionPointer(address, typeof(MarkedAbsolute));
            Expression<Func<int>> tree = () => 0;
            Func<int> plain = () => OpCodes.Nop.Value + new Pair { First = tree.Parameters.Count }.First;
            Activator.CreateInstance(typeof(List<>).MakeGenericType(typeof(Pair)));
            return absolute(-Least(Marked)) + plain();
        }

        static T Skipped<T>(T value) => __refvalue(__makeref(value), T);

        static int Main(string[] args)
        {
            switch (args[0])
            {
                case "callback": return Callback() - 7;
                case "pointer": return Pointer() - 7;
                case "tree": return Tree() - 7;
                case "emit": return Emit() - 7;
                case "swallowed": return Swallowed() - 7;
                default: return Harmless() - Skipped(7);
            }
        }
    }
}
