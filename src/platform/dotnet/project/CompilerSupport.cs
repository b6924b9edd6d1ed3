// The types that today's C# compiler and its users take for granted, and that Mono's class library lacks. They are
// only marks, so a constructor keeps nothing.

namespace System.Runtime.CompilerServices
{
    public static class IsExternalInit { }

    [AttributeUsage(AttributeTargets.All, Inherited = false)]
    public sealed class RequiredMemberAttribute : Attribute { }

    [AttributeUsage(AttributeTargets.All, AllowMultiple = true, Inherited = false)]
    public sealed class CompilerFeatureRequiredAttribute(string featureName) : Attribute
    {
        public bool IsOptional { get; init; }
    }

    public sealed class CallerArgumentExpressionAttribute(string parameterName) : Attribute { }

    public sealed class ModuleInitializerAttribute : Attribute { }

    public sealed class SkipLocalsInitAttribute : Attribute { }

    public sealed class InterpolatedStringHandlerAttribute : Attribute { }

    public sealed class InterpolatedStringHandlerArgumentAttribute : Attribute
    {
        public InterpolatedStringHandlerArgumentAttribute(string argument) { }
        public InterpolatedStringHandlerArgumentAttribute(params string[] arguments) { }
    }

    public sealed class CollectionBuilderAttribute(Type builderType, string methodName) : Attribute { }

    public sealed class OverloadResolutionPriorityAttribute(int priority) : Attribute { }
}

namespace System.Runtime.Versioning
{
    [AttributeUsage(AttributeTargets.All, AllowMultiple = true)]
    public sealed class SupportedOSPlatformAttribute(string platformName) : Attribute { }

    [AttributeUsage(AttributeTargets.All, AllowMultiple = true)]
    public sealed class UnsupportedOSPlatformAttribute(string platformName, string message = null) : Attribute { }
}

namespace System.Diagnostics.CodeAnalysis
{
    public sealed class SetsRequiredMembersAttribute : Attribute { }

    public sealed class UnscopedRefAttribute : Attribute { }

    [AttributeUsage(AttributeTargets.All, AllowMultiple = true)]
    public sealed class MemberNotNullAttribute : Attribute
    {
        public MemberNotNullAttribute(string member) { }
        public MemberNotNullAttribute(params string[] members) { }
    }

    [AttributeUsage(AttributeTargets.All, AllowMultiple = true)]
    public sealed class MemberNotNullWhenAttribute : Attribute
    {
        public MemberNotNullWhenAttribute(bool returnValue, string member) { }
        public MemberNotNullWhenAttribute(bool returnValue, params string[] members) { }
    }

    public sealed class RequiresDynamicCodeAttribute(string message) : Attribute
    {
        public string Url { get; set; }
    }

    public sealed class RequiresUnreferencedCodeAttribute(string message) : Attribute
    {
        public string Url { get; set; }
    }

    [AttributeUsage(AttributeTargets.All, AllowMultiple = true)]
    public sealed class UnconditionalSuppressMessageAttribute(string category, string checkId) : Attribute
    {
        public string Justification { get; set; }
        public string MessageId { get; set; }
        public string Scope { get; set; }
        public string Target { get; set; }
    }

    public sealed class DynamicallyAccessedMembersAttribute(DynamicallyAccessedMemberTypes memberTypes) : Attribute { }

    [Flags]
    public enum DynamicallyAccessedMemberTypes
    {
        All = -1,
        None = 0,
        PublicParameterlessConstructor = 0x1,
        PublicConstructors = 0x3,
        NonPublicConstructors = 0x4,
        PublicMethods = 0x8,
        NonPublicMethods = 0x10,
        PublicFields = 0x20,
        NonPublicFields = 0x40,
        PublicNestedTypes = 0x80,
        NonPublicNestedTypes = 0x100,
        PublicProperties = 0x200,
        NonPublicProperties = 0x400,
        PublicEvents = 0x800,
        NonPublicEvents = 0x1000,
        Interfaces = 0x2000,
    }
}
