import { FIXED } from "../api/cache";
import { api, type Schema, type VersionPath } from "../api/client";
import { Group } from "./layout";
import { ShapeText } from "./ShapeText";
import { Loaded } from "./states";

function Tensors({ title, tensors }: { title: string; tensors: Schema<"TensorItem">[] }) {
  if (!tensors.length) return null;
  return (
    <Group title={title}>
      {tensors.map((tensor, index) => (
        <div key={index} className="break">
          <code className="strong">{tensor.label ?? tensor.name}</code>{" "}
          <ShapeText example={tensor.shape} symbolic={tensor.symbolic_shape} />{" "}
          <code className="muted">{tensor.dtype}</code>
        </div>
      ))}
    </Group>
  );
}

/** One op's tensors, and what really ran under it. */
export function OpDetails({ path, index }: { path: VersionPath; index: number }) {
  const answer = api.useQuery(
    "get",
    "/api/v1/models/{name}/versions/{version}/ops/{index}",
    {
      params: { path: { ...path, index } },
    },
    FIXED,
  );
  return (
    <Loaded query={answer}>
      {({ op, inputs, outputs }) => (
        <>
          <Tensors title="Takes" tensors={inputs} />
          <Tensors title="Makes" tensors={outputs} />
          <Group title="Aten ops">
            <code className="break">{op.aten.join(", ") || "none"}</code>
          </Group>
        </>
      )}
    </Loaded>
  );
}
