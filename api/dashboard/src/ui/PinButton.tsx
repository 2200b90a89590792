import { Pin, PinOff } from "lucide-react";
import { usePin, type SavedQuery } from "../api/saved";
import { WriteButton } from "./Action";
import { Failure } from "./states";

export function PinButton({ saved }: { saved: SavedQuery }) {
  const pin = usePin(saved);
  const label = saved.pinned ? `Unpin ${saved.name}` : `Pin ${saved.name} to the overview`;
  return (
    <>
      <Failure error={pin.error} />
      <WriteButton write={pin} className="quiet" title={label} aria-label={label}>
        {saved.pinned ? <PinOff /> : <Pin />}
      </WriteButton>
    </>
  );
}
