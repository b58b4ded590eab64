// The module that `[api] renderers` names is served in place of this one.
export default {};
