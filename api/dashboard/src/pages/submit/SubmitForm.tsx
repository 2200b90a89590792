import { useMutation } from "@tanstack/react-query";
import { useNavigate } from "react-router";
import { useWorkers } from "../../api/queries";
import { Field } from "../../ui/inputs";
import { Failure } from "../../ui/states";
import { defaultName, isSavedModel, type Draft } from "./draft";
import { Options } from "./Options";
import { SourceFields } from "./SourceFields";
import { submit } from "./submission";
import { useForm } from "./useForm";

const DEVICES = { auto: "Automatic", cpu: "CPU", cuda: "GPU", meta: "Without weights" };

export function SubmitForm({ draftKey, initial }: { draftKey: string; initial: Draft }) {
  const navigate = useNavigate();
  const form = useForm(draftKey, initial);
  const { draft, text } = form;
  const send = useMutation({ mutationFn: () => submit(draft, form.chosen, form.keep) });
  const hasBareWorker = useWorkers().data?.items.some(({ isolation }) => isolation === "none");
  return (
    <form
      className="stack"
      onSubmit={(event) => {
        event.preventDefault();
        send.mutate(undefined, { onSuccess: (job) => void navigate(`/jobs/${job}`) });
      }}
    >
      <SourceFields form={form} />
      <div className="grid">
        <Field label="Name" hint="A name that exists gets a new version.">
          <input
            {...text("name")}
            placeholder={defaultName(draft)}
            required={!defaultName(draft)}
            pattern="[a-z0-9][a-z0-9._\-]*"
            title="Lower-case letters, digits, '.', '_' and '-'"
            spellCheck={false}
          />
        </Field>
        <Field label="Device">
          <select {...text("device")}>
            {Object.entries({ [draft.device]: draft.device, ...DEVICES })
              .sort(([one], [other]) => one.localeCompare(other))
              .map(([value, label]) => (
                <option key={value} value={value}>
                  {label}
                </option>
              ))}
          </select>
        </Field>
      </div>
      <Field
        label="Inputs"
        hint="One a line. Leave it empty to use the source’s own. A pickled module has none."
      >
        <textarea
          {...text("inputs")}
          className="mono"
          rows={2}
          placeholder={"1x3x224x224\nids=1x16:int64"}
          spellCheck={false}
        />
      </Field>
      {isSavedModel(draft) && (hasBareWorker || draft.trust) && (
        <label className="row">
          <input {...form.checkbox("trust")} />
          Trust this model: it can run code, on a worker that does not isolate it
        </label>
      )}
      <Options form={form} />
      <Failure error={send.error} />
      <div>
        <button className="primary" disabled={send.isPending}>
          {send.isPending ? "Sending…" : "Submit"}
        </button>
      </div>
    </form>
  );
}
